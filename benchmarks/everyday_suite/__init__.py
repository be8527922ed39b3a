"""The programs of `scripts/bench everyday`, and their peers."""
