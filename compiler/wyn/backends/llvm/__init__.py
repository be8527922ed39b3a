"""Prints SSA as LLVM IR: for a CPU as it is, and for CUDA on the way to PTX."""
