"""The first-order graph, and the optimisations on it."""
