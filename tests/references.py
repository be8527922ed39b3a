"""For tests that compare one-line programs with NumPy on generated data."""

from functools import cache

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

import wyn

quickly = settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
seeds = st.integers(0, 1 << 30).map(np.random.default_rng)


@cache
def entry(on, text):
    """`text` is all of an entry but its name."""
    return wyn.loads(f"#[compute] entry main{text}", on, verify=True).main
