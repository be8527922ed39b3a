"""The plaza of the gallery, written by hand."""
