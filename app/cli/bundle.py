"""The zip file of `tiletune doctor --bundle`."""

import json
import logging
import os
import platform
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..core.target import cann_version

# By name, because any other variable may hold a secret.
_SETTINGS = (
    "ASCEND_HOME_PATH",
    "ASCEND_TOOLKIT_HOME",
    "ASCEND_RT_VISIBLE_DEVICES",
    "TASK_QUEUE_ENABLE",
    "TRITON_ALL_BLOCKS_PARALLEL",
    "TRITON_NPU_COMPILER_PATH",
)


class Bundle:
    """Whatever is put in `folder` is zipped at the end, with the log, even after a failure."""

    def __init__(self, path: Path) -> None:
        if path.is_dir() or not os.access(path.absolute().parent, os.W_OK):
            raise InputError(f"--bundle {path} must be a file in a folder that you can write")
        if path.exists() and not zipfile.is_zipfile(path):
            raise InputError(f"--bundle {path} exists and is not a zip file; choose another name")
        self._path = path
        self._temporary = tempfile.TemporaryDirectory(prefix="tiletune-bundle-")
        self.folder = Path(self._temporary.name)
        self._log = logging.FileHandler(self.folder / "tiletune.log", encoding="utf-8")

    def __enter__(self) -> Self:
        logging.getLogger("tiletune").addHandler(self._log)
        versions = {
            "python": platform.python_version(),
            "platform": platform.platform(),
            "cann": cann_version(),
            "packages": dict(sorted((str(one.name), one.version) for one in metadata.distributions())),
            "environment": {name: os.environ[name] for name in _SETTINGS if name in os.environ},
        }
        self.write("versions.json", versions)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("tiletune").removeHandler(self._log)
        self._log.close()
        with self._temporary, zipfile.ZipFile(self._path, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(self.folder.rglob("*")):
                # The job of a collection is a pickle, which nobody should load from a stranger.
                if path.is_file() and path.suffix != ".pickle":
                    archive.write(path, path.relative_to(self.folder))

    def write(self, name: str, content: dict[str, Any]) -> None:
        (self.folder / name).write_text(json.dumps(content, indent=2) + "\n")
