"""What several stages need from Python itself, and is not particular to any of them."""
