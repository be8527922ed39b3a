"""Runs compiled artifacts on NumPy values."""
