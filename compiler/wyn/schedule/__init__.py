"""Allocations for arrays, kernels for operators, and the plan that runs them."""
