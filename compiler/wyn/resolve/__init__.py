"""Imports, modules and functors: every name is tied to one binder."""
