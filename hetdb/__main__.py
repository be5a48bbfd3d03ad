"""`python -m hetdb`."""

import sys

from hetdb.cli import program

sys.exit(program())
