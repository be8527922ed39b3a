"""Defunctionalization: evaluates the core with static values, and leaves first-order code."""
