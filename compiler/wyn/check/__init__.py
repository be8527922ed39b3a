"""Types, sizes, match coverage, uniqueness and entry interfaces."""
