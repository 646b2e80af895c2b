"""`python -m lgeseg`."""

from lgeseg.cli import main

main()
