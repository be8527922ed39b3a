"""Runs the entries that draw: their render targets, their textures, and the steps that use them."""
