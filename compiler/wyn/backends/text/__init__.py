"""What the printers of WGSL and GLSL share, as both are languages in the style of C."""
