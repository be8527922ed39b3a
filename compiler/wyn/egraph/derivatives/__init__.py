"""Automatic differentiation of a block of the graph, before any fusion.

Forward mode gives each float that matters a tangent beside it. Reverse mode follows Schenck,
Rønning, Henriksen and Oancea, "AD for an Array Language with Nested Parallelism" (2022): a scope
is computed again when its turn comes, and the adjoint of a read is an accumulation, which becomes a
gather, a reduction or a histogram, as its index allows.
"""
