"""Each rank says that it runs, and then stays."""

import os
import sys
import time
from pathlib import Path

Path(sys.argv[1], f"{os.getpid()}.pid").touch()
time.sleep(600)
