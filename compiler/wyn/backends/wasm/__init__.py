"""SSA to a WebAssembly binary."""
