"""Source text to an abstract syntax tree."""
