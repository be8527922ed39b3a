"""Times the library's sorts, selections, transforms and factorisations beside its peers'."""

from everyday_suite.library import library_cases
from side_by_side import command

if __name__ == "__main__":
    command(__doc__, {"Library": library_cases})()
