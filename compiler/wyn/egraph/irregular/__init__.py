"""Flattens irregular nests: maps whose rows run operators of different lengths.

The work is then divided by elements, not by rows. After Blelloch, "Vector Models for Data-Parallel
Computing" (1990). Where that cannot be, and on a CPU, the few longest rows are peeled off instead.
"""
