"""What compiling produces and running consumes. Imports no compiler stage."""
