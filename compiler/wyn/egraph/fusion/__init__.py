"""Fusion: rules that save storing arrays, and that bring out the levels of nests."""
