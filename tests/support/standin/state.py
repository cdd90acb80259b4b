"""The files through which a test steers the stand-ins, and they report back."""

import json
import os
from pathlib import Path


def folder():
    return Path(os.environ["STANDIN_STATE"])


def behaviour():
    return json.loads((folder() / "behaviour.json").read_text())


def append(path, entry):
    with Path(path).open("a") as file:
        file.write(json.dumps(entry) + "\n")


def entries(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()] if Path(path).exists() else []


def reference_kept():
    """In a device's child. The first call marks the reference, and a later one tells if it is still that."""
    from tiletune.backends import on_device

    reference = on_device._kept[False][1]._reference
    was_marked, reference.is_marked = hasattr(reference, "is_marked"), True
    return was_marked
