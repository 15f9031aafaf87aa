import sys

from tfrewrite.cli import main

sys.exit(main())
