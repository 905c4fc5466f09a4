"""`python -m elsewise` is the command line."""

from elsewise.cli import main

main()
