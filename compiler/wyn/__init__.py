"""Wyn: one functional program for Vulkan, WebGPU and the CPU."""
