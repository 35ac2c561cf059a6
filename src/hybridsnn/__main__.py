"""`python -m hybridsnn`."""

from hybridsnn.cli.app import main

main()
