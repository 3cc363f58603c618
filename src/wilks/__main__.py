"""Run the command line as `python -m wilks`."""

from wilks.cli.main import main

main()
