"""The sets of inputs on which a decorated function is checked, and what its default does on each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...checks.guards import POISON_BYTES
from ...checks.watch import Fault
from ...core.chips import Chip
from ...core.errors import CompileError, InputError, TiletuneError
from ...core.workload import Workload
from ..calls.examples import Values
from ..loading import call_of
from .effects import INTERPRETER, Effects, written
from .expected import Expected
from .guesses import ensure_sound, objection
from .inputs import Inputs
from .other_integers import has_integers, other_integers
from .runs import CannotJudge, Refused, in_interpreter, run_config, run_reference

_LARGE = 1 << 20
"""Elements. Past this, the interpreter tries one set of floats."""

_Draw = tuple[int, Values, int]
"""The seed, the kind of values and the poison, from which another process makes the same inputs."""
_Vetted = list[tuple[Mapping[int, torch.Tensor], Effects]]
"""The storages that hold other integers, and what the default does with them in the interpreter."""


@dataclass(frozen=True)
class Round:
    expected: Expected
    """Its baseline is the default's, unless that cannot run or disagrees with the reference."""
    faults: list[Fault]
    """The default's."""
    failure: str | None = None
    """Why only the reference ran."""
    preface: str = ""
    """What a message says of the inputs."""


class Rounds:
    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._workload, self._chip, self._device = workload, chip, device
        self.function, self.example = call_of(workload)
        self.default = self.function.default(self.example.on_meta())
        self._known: dict[str, list[Any] | str] = {}

    def __iter__(self) -> Iterator[Round]:
        """Raises `CannotJudge`."""
        floats = self._once("floats", self._of_any_floats)
        return iter([*self.of_floats(), *self._once("integers", lambda: self._of_integers(*floats[0]))])

    def of_floats(self) -> list[Round]:
        """Without the rounds that have other integers."""
        return [one for _, one in self._once("floats", self._of_any_floats)]

    def _once(self, name: str, make: Callable[[], Iterable[Any]]) -> list[Any]:
        if name not in self._known:
            try:
                self._known[name] = list(make())
            except CannotJudge as reason:
                self._known[name] = str(reason)
        if isinstance(found := self._known[name], str):
            raise CannotJudge(found)
        return found

    def _of_any_floats(self) -> list[tuple[_Draw, Round]]:
        """A reference judges alone only if the default takes no kind of values."""
        if self.example.guess_at and self._device != INTERPRETER:
            try:
                ensure_sound(self._workload, self._chip)
            except InputError as error:
                raise CannotJudge(str(error)) from error
        try:
            return list(self._of_floats(needs_default=True))
        except CannotJudge:
            if self.function.options.reference is None:
                raise
        return list(self._of_floats(needs_default=False))

    def _of_floats(self, needs_default: bool) -> Iterator[tuple[_Draw, Round]]:
        """Random values find more faults than a test's own, but need not be in the function's domain."""
        example, is_interpreted = self.example, self._device == INTERPRETER
        is_large = is_interpreted and self._workload.rows * self._workload.width > _LARGE
        is_recorded = not example.is_given and len(example.contents) == len(example.sizes)
        kinds: list[Values] = ["normal", "positive"]
        if is_recorded or example.is_given:
            kinds.insert(1, "recorded")
        found, lack = 0, "it returns and changes no tensor, so there is nothing to compare"
        refusal: CannotJudge | None = None
        for seed, values in enumerate(kinds):
            draw = seed, values, (poison := POISON_BYTES[found])
            try:
                one = self._round(draw, Inputs.drawn(self._workload, *draw))
            except CannotJudge as reason:
                refusal = refusal or reason
                continue
            if one.failure and needs_default:
                continue
            judged = [written(tensor, poison) for tensor in one.expected.outputs.values()]
            if not any(mask.any() for mask in judged):
                continue
            lack = "random arguments give NaN, which proves nothing; give the decorator `inputs`"
            runs = filter(None, (one.expected.baseline, one.expected.reference))
            if values != "recorded" and any(effects.has_nan(poison) for effects in runs):
                continue
            found += 1
            yield draw, one
            # The interpreter loses no store by chance, so another poison helps only where a value may be one.
            is_whole = is_interpreted and all(mask.all() for mask in judged)
            if (
                is_large
                or found == len(POISON_BYTES)
                or (is_whole and not (is_recorded and values == "normal"))
            ):
                return
        if not found:
            raise refusal or CannotJudge(lack)

    def _of_integers(self, draw: _Draw, first: Round) -> Iterator[Round]:
        """A wrong index faults a device, so the interpreter tries the default on each set first."""
        expected = first.expected
        if not has_integers(expected.inputs):
            return
        try:
            if self._device == INTERPRETER:
                vetted = _vetted(self._workload, expected.inputs, expected.baseline)
            else:
                vetted = in_interpreter(self._chip, _vetted_apart, self._workload, draw)
        except (CannotJudge, Refused, TiletuneError) as error:
            raise CannotJudge(f"no other values can be tried in its integer tensors: {error}") from error
        for storages, effects in vetted:
            # A reference need not hold for made-up values, so it speaks only where the default cannot.
            one = self._round(draw, expected.inputs.holding(storages), effects, not expected.baseline)
            names = ", ".join(dict.fromkeys(map(self.example.name_of, storages)))
            yield replace(one, preface=f"with other values in {names}: ")

    def _round(
        self, draw: _Draw, inputs: Inputs, interpreted: Effects | None = None, with_reference: bool = True
    ) -> Round:
        """`interpreted` is the default's run in the interpreter, if there has been one."""
        reference = run_reference(self.function, inputs) if with_reference else None
        by_reference = Expected(self.function, self._device, inputs, None, None, reference)
        try:
            baseline = interpreted if self._device == INTERPRETER else None
            baseline = baseline or run_config(self.function, self.default, inputs, self._device)
            expected = replace(by_reference, default=self.default, baseline=baseline)
        except (CannotJudge, Refused) as error:
            failure = f"the default config raises {error}" if isinstance(error, Refused) else str(error)
            self._judge_guess(inputs, failure)
            if reference is None:
                raise CannotJudge(f"{failure}; give the decorator a `reference`") from error
            return Round(by_reference, [], failure)
        except CompileError as refusal:
            if reference and reference.results and not reference.changed:
                return Round(by_reference, [])
            try:
                baseline = interpreted or in_interpreter(self._chip, _default_apart, self._workload, draw)
            except TiletuneError as error:
                if reference:
                    return Round(by_reference, [])
                raise CannotJudge(
                    f"the default config does not compile ({refusal}), and the interpreter gave no result "
                    f"for it either ({error}); give the decorator a `reference`"
                ) from error
            expected = replace(by_reference, baseline=baseline)
        if interpreted is None:
            self._judge_guess(inputs, baseline)
        if stray := baseline.stray_write():
            raise CannotJudge(f"the default config fails on this call: {stray}")
        if reference and expected.difference(self.default, baseline):
            return Round(by_reference, baseline.faults)
        return Round(expected, baseline.faults)

    def _judge_guess(self, inputs: Inputs, default: Effects | str) -> None:
        """Here the default's own run is the trial that comes before a device's."""
        is_tried_here = self.example.guess_at and self._device == INTERPRETER
        if is_tried_here and (reason := objection(self._workload, inputs, default)):
            raise CannotJudge(reason)


def _run_default(workload: Workload, inputs: Inputs) -> Effects:
    function, _ = call_of(workload)
    return run_config(function, function.default(inputs.example.on_meta()), inputs, INTERPRETER)


def _default_apart(workload: Workload, draw: _Draw) -> Effects:
    return _run_default(workload, Inputs.drawn(workload, *draw))


def _vetted(workload: Workload, own: Inputs, known: Effects | None) -> _Vetted:
    first = known or _run_default(workload, own)

    def vet(inputs: Inputs) -> Effects | None:
        try:
            effects = _run_default(workload, inputs)
        except (CannotJudge, Refused):
            return None
        is_undefined = effects.has_nan(own.poison) and not first.has_nan(own.poison)
        # Where the default reads past a tensor anyway, it must not stray elsewhere.
        strays = any(one.kind == "out_of_bounds" and one not in first.faults for one in effects.faults)
        return None if is_undefined or strays or effects.harm(first.faults) else effects

    return [
        ({place: one for place, one in inputs.storages.items() if one is not own.storages[place]}, effects)
        for inputs, effects in other_integers((own, first), vet)
    ]


def _vetted_apart(workload: Workload, draw: _Draw) -> _Vetted:
    return _vetted(workload, Inputs.drawn(workload, *draw), None)
