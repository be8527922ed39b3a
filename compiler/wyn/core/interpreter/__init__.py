"""The reference interpreter: the meaning of the core language, against which executors are tested.

It shares the table of primitives with the compiler, and nothing else.
"""
