"""`python -m nearfield` is the `nearfield` command."""

import sys

from nearfield.cli import main

if __name__ == "__main__":
    sys.exit(main())
