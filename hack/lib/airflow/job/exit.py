"""exit.py CODE"""

import sys

sys.exit(int(sys.argv[1]))
