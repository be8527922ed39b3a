"""A differential fuzzer: random programs must give the interpreter's answer on every executor."""
