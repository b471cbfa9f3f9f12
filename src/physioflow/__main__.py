"""`python -m physioflow`."""

import sys

from physioflow.cli.main import main

sys.exit(main())
