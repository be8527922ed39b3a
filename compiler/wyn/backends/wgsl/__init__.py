"""SSA to WGSL."""
