"""Times gradients beside those of PyTorch and JAX, and beside their own functions."""

from everyday_suite.derivatives import derivative_cases
from side_by_side import command

if __name__ == "__main__":
    command(__doc__, {"Derivatives": derivative_cases})()
