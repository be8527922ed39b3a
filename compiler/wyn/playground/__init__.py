"""`wyn playground`: a static site that holds the compiler, and runs it under Pyodide."""
