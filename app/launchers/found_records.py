"""What this host knows of the undecorated launchers that it has tuned: where each is, and how to reach it.

`tiletune patch` runs the command again, so none of this is kept in the database, which others can write to.
"""

import hashlib
import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.catalogue.launcher import Origin
from ..core.catalogue.spec import Code
from ..core.paths import cache_folder
from ..core.values import Value
from ..core.workload import Workload
from .decorated import OWN_RULE
from .found import FoundSpec


@dataclass(frozen=True)
class Record:
    name: str
    origin: Origin
    rows: str | None
    programs: Mapping[str, "Program"] = field(default_factory=dict)
    """By `family_key`, the last program that made such a call."""
    choices: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    """The values that were tried for each knob."""
    autotuned: Sequence[str] = ()
    """The knobs that a `triton.autotune` sets. Their baseline may be its first config, and not its best."""
    baselines: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    """By `family_key`, that config."""
    tuned_at: Mapping[str, float] = field(default_factory=dict)
    """By `family_key`. It gives the order in which a program makes its calls."""

    @property
    def spec(self) -> FoundSpec:
        return FoundSpec(self.name, origin=self.origin, rows=self.rows)


@dataclass(frozen=True)
class Program:
    command: str
    folder: str
    variables: Mapping[str, str]
    """Those that tell the program which launchers to notice."""
    seconds: float


class Records:
    def __init__(self, database: str) -> None:
        """Each database has its own, since it has its own operator names."""
        self._folder = cache_folder() / "launchers" / hashlib.sha256(database.encode()).hexdigest()[:24]

    def load(self) -> dict[str, Record]:
        return {path.stem: _read(path) for path in sorted(self._folder.glob("*.json"))}

    def owners(self) -> dict[str, str]:
        """A launcher whose file is gone gives its name up."""
        return {name: one.spec.owner for name, one in self.load().items() if Path(one.origin.file).exists()}

    def add(
        self, spec: FoundSpec, call: Workload, program: Program, choices: Mapping[str, list[Value]]
    ) -> None:
        assert spec.origin is not None
        path = self._folder / f"{spec.name}.json"
        record = Record(spec.name, spec.origin, spec.rows)
        if path.exists() and (before := _read(path)).origin.code == spec.origin.code:
            record = replace(before, origin=spec.origin)
        tried = {
            name: sorted({*record.choices.get(name, ()), *some} - {OWN_RULE})
            for name, some in choices.items()
        }
        record = replace(
            record,
            programs={**record.programs, family_key(call): program},
            baselines={**record.baselines, family_key(call): dict(spec.baseline)},
            tuned_at={**record.tuned_at, family_key(call): time.time()},
            choices={**record.choices, **tried},
            autotuned=sorted({*record.autotuned, *(name for some in spec.autotuned for name in some[0])}),
        )
        # Private, since a command may hold a secret.
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as draft:
            json.dump(asdict(record), draft)
        Path(draft.name).replace(path)


def family_key(workload: Workload) -> str:
    return workload.with_rows(workload.row_multiple).key


def _read(path: Path) -> Record:
    stored = json.loads(path.read_bytes())
    where: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in stored["origin"].items()
    }
    where["code"] = Code(**where["code"])
    programs = {key: Program(**one) for key, one in stored["programs"].items()}
    return Record(**stored | {"origin": Origin(**where), "programs": programs})
