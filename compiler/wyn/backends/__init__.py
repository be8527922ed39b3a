"""Printers from SSA to each target's module format."""
