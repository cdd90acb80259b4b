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


def references_made():
    """In a device's child."""
    from tiletune.backends import on_device

    return on_device._kept_reference.cache_info().misses
