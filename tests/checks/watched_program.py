"""Runs a script on the stand-in device under the watch.

Usage: watched_program.py FAULTS.json SCRIPT [ARGUMENT...]
"""

import json
import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from tiletune import standin
from tiletune.checks.watch import watching

if __name__ == "__main__":
    _, file, *sys.argv = sys.argv
    standin.install("Ascend910_9382")
    with watching() as faults:
        runpy.run_path(sys.argv[0], run_name="__main__")
    Path(file).write_text(json.dumps([asdict(one) for one in faults]))
