"""Make `python -m llpfast` the command line."""

import sys

from llpfast.cli import main

sys.exit(main())
