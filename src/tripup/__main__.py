"""Runs the command line, as `python -m tripup`."""

from tripup.cli.main import main

raise SystemExit(main())
