"""The parallel algorithms of the GPU targets."""
