"""What reached a fake host's driver library."""

import json
import os
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Event:
    event: str
    """`open` for the device, or `load` or `launch` for a kernel."""
    name: str | None = None
    binary: int | None = None
    blocks: int | None = None
    stream: int | None = None
    packed: str | None = None

    def code(self):
        """The bytes of the binary, in a process on the Ascend host."""
        return Path(f"{os.environ['FAKE_HOST_EVENTS']}-binary-{self.binary}").read_bytes()

    def arguments(self, layout):
        """By a format of `struct`, which must account for every byte but the last ones' padding."""
        packed = bytes.fromhex(self.packed)
        assert 0 <= len(packed) - struct.calcsize(layout) < 8, f"{self} does not hold {layout}"
        return list(struct.unpack_from(layout, packed))


def read(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return [Event(**json.loads(line)) for line in lines]


@contextmanager
def watching():
    """In a process on the host. The list is filled at the end of the block."""
    path, found = Path(os.environ["FAKE_HOST_EVENTS"]), []
    path.write_text("")
    yield found
    found += read(path)
