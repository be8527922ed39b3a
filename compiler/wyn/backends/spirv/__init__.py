"""SSA to SPIR-V for Vulkan 1.1."""
