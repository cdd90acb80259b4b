"""The files between the tuner and the profiled process: the job, and the journal of what it launched.

msprof tells neither which config a launch belongs to nor whether the process ended well.
"""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast

from ....core.chips import Chip
from ....core.results import Rejection
from ....core.workload import Workload
from ...base import Subject
from ...worker import Device

JOB_FILE = "job.pickle"
DEVICE_FILE = "device.pickle"
JOURNAL_FILE = "journal.jsonl"

Event = Literal["begin", "launch", "end", "absent", "reject", "fail", "done"]


@dataclass(frozen=True)
class Job:
    workload: Workload
    chip: Chip
    device: Device
    calls: tuple[Subject, ...]
    """In the order to make them."""

    def save(self, folder: Path) -> None:
        (folder / JOB_FILE).write_bytes(pickle.dumps(self))
        (folder / DEVICE_FILE).write_bytes(pickle.dumps(self.device))

    @staticmethod
    def load_device(folder: Path) -> Device:
        """Apart, because loading the workload may import plugins, which must find the device chosen."""
        return cast(Device, pickle.loads((folder / DEVICE_FILE).read_bytes()))

    @staticmethod
    def load(folder: Path) -> "Job":
        # The folder is private to the user, and lives for one collection.
        return cast(Job, pickle.loads((folder / JOB_FILE).read_bytes()))


@dataclass(frozen=True)
class Launched:
    call: int
    kernel: str
    grid: int
    binary: str


@dataclass
class Journal:
    """Calls are numbered by their place in the job."""

    done: bool = False
    failure: str | None = None
    """The exception that ended the process."""
    running: int | None = None
    completed: list[int] = field(default_factory=list)
    launches: list[Launched] = field(default_factory=list)
    """Each is written just before it is made."""
    skipped: dict[int, Rejection | None] = field(default_factory=dict)
    """Calls that launched nothing. None is a vendor call that the operator does not have."""


def record(folder: Path, event: Event, **details: Any) -> None:
    # Closed at once, so that the line survives a crash.
    with (folder / JOURNAL_FILE).open("a") as file:
        file.write(json.dumps([event, details]) + "\n")


def read_journal(folder: Path) -> Journal:
    journal = Journal()
    path = folder / JOURNAL_FILE
    # What follows the last line end is still being written.
    for line in path.read_text().split("\n")[:-1] if path.exists() else []:
        event, details = json.loads(line)
        match event:
            case "begin":
                journal.running = details["call"]
            case "launch":
                journal.launches.append(Launched(**details))
            case "end":
                journal.completed.append(details["call"])
                journal.running = None
            case "absent" | "reject":
                call = details.pop("call")
                journal.skipped[call] = Rejection(**details) if details else None
                journal.running = None
            case "fail":
                journal.failure = details["detail"]
            case "done":
                journal.done = True
    return journal
