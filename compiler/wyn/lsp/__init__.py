"""The language server, on the front end of the compiler."""
