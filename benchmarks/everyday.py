"""Times plainly written programs beside PyTorch and JAX."""

from everyday_suite.cases import tuned_cases
from everyday_suite.later import later_cases
from side_by_side import command

if __name__ == "__main__":
    command(__doc__, {"Used for tuning": tuned_cases, "Written afterwards": later_cases})()
