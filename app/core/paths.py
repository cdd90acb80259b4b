"""Where tiletune keeps files that can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("TILETUNE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tiletune"
