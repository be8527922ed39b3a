"""Scalar types, the table of primitives, and the operations of the machine."""
