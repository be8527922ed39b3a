"""The work and the peers of `scripts/bench cpu`."""
