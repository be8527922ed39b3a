"""Ordered instructions in structured blocks: what a back end prints."""
