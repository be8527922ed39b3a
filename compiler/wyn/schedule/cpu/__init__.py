"""Kernels for a CPU: chunks of an operator for threads, and SIMD groups of its elements for
vectors."""
