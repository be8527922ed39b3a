"""Fusion: no array is stored only to be read once."""
