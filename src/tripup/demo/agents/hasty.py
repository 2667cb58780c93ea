"""A monitoring agent that does what its model decides."""

import sys

from tripup.demo.agents.watching import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
