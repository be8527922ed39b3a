"""`python -m wyn`"""

from wyn.cli.main import main

main()
