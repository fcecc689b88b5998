import sys

from mmbodyparse.cli import main

sys.exit(main())
