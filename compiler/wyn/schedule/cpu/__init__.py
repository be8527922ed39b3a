"""Kernels for a CPU: chunks of an operator for threads, and gangs of its elements for vectors."""
