"""The steps of `tiletune patch`: plan each family in its program, edit the files, and try the result."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..core.config import Config
from ..core.errors import TiletuneError, quoted
from ..core.results import is_estimate
from ..core.usage import ClientTarget
from ..launchers import planning
from ..launchers.calls import call_cache
from ..launchers.decorated import OWN_RULE, Options
from ..launchers.found_records import Record
from ..launchers.patches import trying
from ..launchers.patches.conditions import condition_of
from ..launchers.patches.diffs import path_in_diff, unified
from ..launchers.patches.plain import patched
from ..launchers.patches.plan import Case, Unwritable, number
from ..launchers.patches.routes import choice_of
from ..launchers.patches.served import Decoration, choices_for, decorated
from ..store import Store
from ..tuner.patching.pieces import Piece, served_pieces, summary
from ..tuner.patching.shortening import Shortener
from .output import note, printable
from .patch_families import Family, Visits, tuned_families


@dataclass(frozen=True)
class Wishes:
    chip: str | None
    allow_estimates: bool
    served: bool
    cann: str | None


@dataclass
class _Launcher:
    record: Record
    source: bytes = b""
    line: int = 0
    """Of its `def`. It is 0 until its source has been found unchanged."""
    has_failed: bool = False
    pieces: dict[Family, list[Piece]] = field(default_factory=dict)
    cases: dict[Family, Case] = field(default_factory=dict)
    expected: dict[Family, list[trying.Expectation]] = field(default_factory=dict)

    @property
    def file(self) -> Path:
        return Path(self.record.origin.code.file or "")

    @property
    def decoration(self) -> Decoration:
        configs = [one.config for some in self.pieces.values() for one in some]
        return Decoration(self.record.name, self.record.rows, choices_for(configs, self.record.choices))

    @property
    def is_patched(self) -> bool:
        return bool(self.pieces) and not self.has_failed


def make_patch(store: Store, wishes: Wishes) -> tuple[bytes, list[str], bool]:
    """The diff, the launchers in it, and whether any was left out for a fault."""
    families = tuned_families(store, wishes.chip, wishes.allow_estimates or wishes.served)
    with call_cache.scratch(), Visits(wishes.cann) as visits:
        work = _Work(store, wishes, visits, {one.record.name: _Launcher(one.record) for one in families})
        # A launcher's text is final with its last family. Only its earlier ones need the program once more.
        last = {one.record.name: one for one in families}.values()
        for family in families:
            work.plan(family)
            if family in last:
                work.try_out(family)
        for family in (one for one in families if one not in last):
            work.try_out(family)
    diff = work.diff()
    kept = [one for one in work.launchers.values() if one.is_patched]
    if wishes.served and any(is_estimate(one.source) for family in families for one in family.champions):
        note("Some champions are estimates. Only TILETUNE_ALLOW_ESTIMATES=1 serves those.")
    has_failures = any(one.has_failed for one in work.launchers.values()) or (work.has_gaps and not diff)
    return diff, [one.record.spec.launcher for one in kept], has_failures


@dataclass
class _Work:
    store: Store
    wishes: Wishes
    visits: Visits
    launchers: Mapping[str, _Launcher]
    has_gaps: bool = False
    """Whether a family was left out because it cannot be written."""

    def plan(self, family: Family) -> None:
        if (launcher := self.launchers[family.record.name]).has_failed:
            return
        if not (self.wishes.served or family.may_gain):
            note(printable(f"No gain for {family}."))
            return
        with self._blaming(launcher):
            self._arrive(family, launcher)
            try:
                pieces = self._served(family)
                if pieces and self.wishes.served:
                    launcher.pieces[family] = pieces
                elif pieces:
                    self._plan_case(family, launcher, pieces)
            except Unwritable as error:
                self.has_gaps = True
                note(printable(f"Left out {family}: {error}."))

    def try_out(self, family: Family) -> None:
        launcher = self.launchers[family.record.name]
        if launcher.is_patched and family in launcher.pieces:
            with self._blaming(launcher):
                source = self._edited([launcher])
                self.visits.go_to(family)
                if fault := next(filter(None, self._faults(family, launcher, source)), None):
                    raise TiletuneError(f"patched and called as {family.workload}, {fault}")

    def diff(self) -> bytes:
        files: dict[Path, list[_Launcher]] = {}
        for launcher in (one for one in self.launchers.values() if one.is_patched):
            with self._blaming(launcher):
                inside = files.setdefault(path := path_in_diff(launcher.record.origin.code), [])
                if inside and (inside[0].file, inside[0].source) != (launcher.file, launcher.source):
                    raise Unwritable(f"{path} already stands for {inside[0].file} in this diff")
                inside.append(launcher)
        return b"".join(
            unified(path, some[0].source, self._edited(some)) for path, some in sorted(files.items())
        )

    def _edited(self, launchers: list[_Launcher]) -> bytes:
        """They are in one file, and the edits of each are independent of the others'."""
        if self.wishes.served:
            return decorated(launchers[0].source, {one.line: one.decoration for one in launchers})
        return patched(launchers[0].source, {one.line: [*one.cases.values()] for one in launchers})

    def _faults(self, family: Family, launcher: _Launcher, source: bytes) -> Iterator[str | None]:
        visits, workload, pieces = self.visits, family.workload, launcher.pieces[family]
        if self.wishes.served:
            decoration = launcher.decoration
            options, configs = (
                Options(decoration.rows, decoration.name),
                {one.tuned: one.config for one in pieces},
            )
            yield visits.ask(trying.served_fault, workload, options, decoration.choices, configs)
            return
        expected = {one.workload: some for one, some in launcher.expected.items() if one.chip == family.chip}
        yield visits.ask(trying.launch_fault, workload, source, expected, visits.device)
        for rows, config in {rows: one.config for one in pieces for rows in one.rows}.items():
            sample = workload.with_rows(rows)
            yield visits.ask(trying.output_fault, sample, source, config, visits.backend.chip, visits.device)

    def _arrive(self, family: Family, launcher: _Launcher) -> None:
        if not launcher.file.is_file():
            raise TiletuneError(f"{launcher.file} is gone")
        self.visits.go_to(family)
        if not launcher.line:
            launcher.source = launcher.file.read_bytes()
            kernel_hash, launcher.line = self.visits.ask(trying.present_source, family.workload)
            if kernel_hash != launcher.record.origin.code.known_hash or not launcher.line:
                raise TiletuneError(
                    "its source has changed since it was tuned. Run `tiletune tune --run` again"
                )
        planning.resolve(self.visits.backend.chip, family.workload, self.store.calls)

    def _served(self, family: Family) -> list[Piece]:
        """Raises `Unwritable` for a config that no tuning of this source can have made."""
        store, wishes, record = self.store, self.wishes, family.record
        client = ClientTarget(self.visits.backend.toolchain, record.origin.code.known_hash)
        index = store.served.of(family.chip)
        pieces = served_pieces(index, family.workload, client, wishes.allow_estimates or wishes.served)
        for one in pieces:
            _ensure_plain(one.config, record)
        return pieces

    def _plan_case(self, family: Family, launcher: _Launcher, served: list[Piece]) -> None:
        visits, workload, autotuned = self.visits, family.workload, family.record.autotuned
        named = {gain.toolchain.named_cann for one in served for gain in one.gains}
        screen = visits.screen(self.wishes.cann or (named.pop() if len(named) == 1 else None))
        shortener = Shortener(
            workload, visits.backend, screen, autotuned, lambda text: note(printable(f"{family}: {text}."))
        )
        pieces = shortener.shortened(served)
        expected = [trying.Expectation(one.rows, one.config, shortener.counts(one)) for one in pieces]
        choices = [
            visits.ask(choice_of, workload, one.config, one.rows, one.counts, visits.device)
            for one in expected
        ]
        if not (choices := [one for one in choices if one.variables or one.routes]):
            note(printable(f"No gain for {family}."))
            return
        ends = sorted({rows for one in pieces for rows in one.rows})
        condition = visits.ask(condition_of, workload, ends, pieces[0].config, visits.device)
        replaces_autotuner = any(
            one.config.get(name, OWN_RULE) != OWN_RULE for one in pieces for name in autotuned
        )
        text = summary(visits.backend.chip.name, pieces, replaces_autotuner)
        launcher.cases[family] = Case(visits.backend.chip.name, text, condition, choices)
        launcher.pieces[family], launcher.expected[family] = pieces, expected
        note(printable(f"{family.label}, called as {workload}: {text}"))

    @contextlib.contextmanager
    def _blaming(self, launcher: _Launcher) -> Iterator[None]:
        """One launcher's fault leaves the others in."""
        try:
            yield
        except TiletuneError as error:
            launcher.has_failed = True
            note(printable(f"error: {launcher.record.spec.launcher} is left out: {error}"))


def _ensure_plain(config: Config, record: Record) -> None:
    for name, value in config.items():
        if name not in record.choices:
            raise Unwritable(f"a champion sets {quoted(name)}, which this host did not tune")
        if value != OWN_RULE:
            number(name, value)
