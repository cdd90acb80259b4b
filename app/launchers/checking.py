"""The output check of a decorated function: against its `reference`, and its own default config."""

import io
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial

import torch

from .. import standin
from ..checks.guards import POISON_BYTES
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import CompileError, TiletuneError, describe_error
from ..core.results import Rejection
from ..core.workload import Workload
from ..operators.processes import new_interpreter
from .effects import Effects, difference, elements_of, run_once, tolerance_for, written
from .examples import Example, Values
from .loading import example_for, load_function
from .running import compile_config

INTERPRETER = "cpu"
_INTERPRETER_SECONDS = 90.0
_LARGE = 1 << 20
"""Elements. Past this, the interpreter gives each config one round."""


class _CannotJudge(Exception):
    """The argument says why."""


@dataclass(frozen=True)
class _Round:
    """One set of inputs, and what is expected of them."""

    example: Example
    storages: Mapping[int, torch.Tensor]
    poison: int
    baseline: Effects | None
    """The default config's, unless that cannot run or disagrees with the reference."""
    reference: Effects | None
    is_borrowed: bool
    """Whether the baseline is the interpreter's, while the configs run on a device."""


class Checker:
    """`device` is `INTERPRETER` under the stand-in."""

    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._workload, self._chip, self._device = workload, chip, device
        self._function = function = load_function(workload.op)
        self._default = function.default(example_for(workload).on_meta())
        self._rounds: list[_Round] | str | None = None

    def check(self, config: Config) -> Rejection | None:
        """Raises `CompileError`, or whatever a device raises."""
        try:
            for one in self._known_rounds():
                is_baseline = config == self._default and one.baseline and not one.is_borrowed
                outcome = one.baseline if is_baseline and one.baseline else self._run(config, one)
                if problem := self._problem(outcome, one):
                    return Rejection("wrong_output", problem)
        except _CannotJudge as reason:
            return Rejection("unchecked", str(reason))
        return None

    def _known_rounds(self) -> list[_Round]:
        if self._rounds is None:
            try:
                self._rounds = list(self._usable_rounds())
            except _CannotJudge as reason:
                self._rounds = str(reason)
        if isinstance(self._rounds, str):
            raise _CannotJudge(self._rounds)
        return self._rounds

    def _usable_rounds(self) -> Iterator[_Round]:
        """Random values find more faults than a test's own, but need not be in the function's domain."""
        rows, width = self._workload.shape
        wanted = 1 if self._device == INTERPRETER and rows * width > _LARGE else len(POISON_BYTES)
        first = example_for(self._workload)
        has_values = first.is_given or len(first.contents) == len(first.sizes)
        kinds: list[Values] = ["normal", "recorded", "positive"] if has_values else ["normal", "positive"]
        found, lack = 0, "it returns and changes no tensor, so there is nothing to compare"
        for seed, values in enumerate(kinds):
            one = self._round(seed, values, POISON_BYTES[found])
            if not any(judged.any() for _, judged in _expected(one)):
                continue
            lack = "random arguments give NaN, which proves nothing; give the decorator `inputs`"
            has_nan = any((tensor.float().isnan() & judged).any() for tensor, judged in _expected(one))
            if values == "recorded" or not has_nan:
                found += 1
                yield one
            if found == wanted:
                return
        if not found:
            raise _CannotJudge(lack)

    def _round(self, seed: int, values: Values, poison: int) -> _Round:
        example, storages = _inputs(self._workload, seed, values)
        bare = _Round(example, storages, poison, None, None, False)
        reference = None
        if given := self._function.options.reference:
            try:
                call = partial(self._function.call_with, given)
                reference = run_once(call, example, storages, poison, INTERPRETER)
            except Exception as error:
                raise _CannotJudge(
                    f"its `reference` failed on CPU tensors: {describe_error(error)}"
                ) from error
        baseline, is_borrowed = None, False
        try:
            try:
                baseline = self._run(self._default, bare)
            except CompileError as refusal:
                if reference is None or reference.changed or not reference.results:
                    baseline, is_borrowed = self._borrowed(seed, values, poison, refusal), True
        except _CannotJudge as reason:
            if reference is None:
                raise _CannotJudge(f"{reason}; give the decorator a `reference`") from reason
        one = _Round(example, storages, poison, baseline, reference, is_borrowed)
        if baseline and reference and self._difference(baseline, one):
            return _Round(example, storages, poison, None, reference, False)
        return one

    def _run(self, config: Config, one: _Round) -> Effects:
        call = partial(self._function.invoke, config=config)
        if self._device != INTERPRETER:
            copies = one.example.arguments(
                lambda place, on_host: one.storages[place].to("cpu" if on_host else self._device, copy=True),
                self._device,
            )
            compile_config(self._function, copies, config)
            return run_once(call, one.example, one.storages, one.poison, self._device)
        try:
            return run_once(call, one.example, one.storages, one.poison, INTERPRETER)
        except Exception as error:
            cause = describe_error(error.__cause__ or error)[-500:]
            raise _CannotJudge(f"the interpreter cannot run [{config.key}]: {cause}") from error

    def _borrowed(self, seed: int, values: Values, poison: int, refusal: CompileError) -> Effects:
        try:
            with closing(new_interpreter(self._chip, standin.install)) as child:
                arguments = self._workload, seed, values, poison
                saved = child.call(_default_in_interpreter, *arguments, timeout=_INTERPRETER_SECONDS)
        except TiletuneError as error:
            raise _CannotJudge(
                f"the default config does not compile ({refusal}), and the interpreter gave no result for "
                f"it either ({error})"
            ) from error
        return Effects(**torch.load(io.BytesIO(saved), weights_only=True))

    def _problem(self, outcome: Effects, one: _Round) -> str | None:
        if outcome.overrun:
            return "a kernel wrote outside its tensors"
        problem = self._difference(outcome, one)
        if problem and one.baseline and not one.reference:
            if one.is_borrowed:
                raise _CannotJudge(f"it differs from the default config in the interpreter: {problem}")
            if unsteady := self._difference(self._run(self._default, one), one):
                raise _CannotJudge(f"the default config differs from itself in a second run: {unsteady}")
        return problem

    def _difference(self, outcome: Effects, one: _Round) -> str | None:
        """The reference speaks for what it returns and changes, and the baseline for the rest."""
        nothing = Effects([], {})
        reference, baseline = one.reference or nothing, one.baseline or nothing
        results = [*reference.results, *baseline.results[len(reference.results) :]]
        changed = baseline.changed | reference.changed
        if len(reference.results) > len(outcome.results):
            raise _CannotJudge("its `reference` returns more tensors than it does")
        if one.baseline and len(outcome.results) != len(results):
            return f"it returns {len(outcome.results)} tensors, not {len(results)}"
        options, uses_atomics = self._function.options, outcome.uses_atomics or baseline.uses_atomics

        def differs(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
            dtypes = actual.dtype, self._workload.torch_dtype
            tolerance = tolerance_for(dtypes, options.rtol, options.atol, uses_atomics)
            return difference(actual, expected, one.poison, tolerance)

        for number, (actual, expected) in enumerate(zip(outcome.results, results, strict=False), 1):
            if problem := differs(actual, expected):
                return f"result {number}: {problem}"
        for place in sorted(changed.keys() | outcome.changed.keys()):
            name = one.example.name_of(place)
            if place in changed:
                before = elements_of(one.example, place, one.storages[place])
                if problem := differs(outcome.changed.get(place, before), changed[place]):
                    return f"{name}: {problem}"
            elif one.baseline:
                return f"{name}: it changed this argument, and the default config does not"
            elif not any(
                _holds(outcome.changed[place], result) for result in outcome.results[: len(results)]
            ):
                raise _CannotJudge(f"it changes {name}, which its `reference` neither changes nor returns")
        return None


def check_in_interpreter(workload: Workload, chip: Chip, config: Config) -> Rejection | None:
    return _interpreters_checker(workload, chip).check(config)


@lru_cache(maxsize=1)
def _interpreters_checker(workload: Workload, chip: Chip) -> Checker:
    return Checker(workload, chip, INTERPRETER)


def _default_in_interpreter(workload: Workload, seed: int, values: Values, poison: int) -> bytes:
    function = load_function(workload.op)
    example, storages = _inputs(workload, seed, values)
    call = partial(function.invoke, config=function.default(example.on_meta()))
    saved = io.BytesIO()
    torch.save(vars(run_once(call, example, storages, poison, INTERPRETER)), saved)
    return saved.getvalue()


def _inputs(workload: Workload, seed: int, values: Values) -> tuple[Example, dict[int, torch.Tensor]]:
    example = example_for(workload, seed)
    storages = {place: block.clone() for place, block in example.storages(seed, values).items()}
    load_function(workload.op).reset(example.arguments(lambda place, _: storages[place], "cpu"))
    return example, storages


def _expected(one: _Round) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each tensor that a config must match, and which of its elements were written."""
    for outcome in filter(None, (one.baseline, one.reference)):
        for tensor in (*outcome.results, *outcome.changed.values()):
            yield tensor, written(tensor, one.poison)


def _holds(storage: torch.Tensor, result: torch.Tensor) -> bool:
    """Whether a changed argument is a result, as from a function that works in place."""
    tail = storage[len(storage) - result.numel() :]
    return len(storage) >= result.numel() and torch.equal(
        tail.float().nan_to_num(), result.reshape(-1).float().nan_to_num()
    )
