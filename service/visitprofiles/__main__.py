"""Runs the command line as `python -m visitprofiles`."""

from visitprofiles.cli import main

main()
