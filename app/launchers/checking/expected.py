"""How a config's effects differ from those of the default and the `reference`, beyond rounding."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ...checks.compare import Noise, mismatch
from ...core.config import Config
from ...core.errors import CompileError
from ..decorated import Tuned
from . import rounding
from .effects import Effects, Key, Outputs, are_identical, written
from .inputs import Inputs
from .rounding import Noises
from .runs import CannotJudge, Refused, run_config, run_reference

_OUTSIDE = "a tensor outside its arguments"


@dataclass
class Expected:
    """The reference speaks for what it returns and changes, and the baseline for the rest."""

    function: Tuned
    device: str
    inputs: Inputs
    default: Config | None
    """None if it cannot run on the device."""
    baseline: Effects | None
    reference: Effects | None

    @property
    def outputs(self) -> Outputs:
        return _merged(self.baseline, self.reference)

    def difference(self, config: Config, outcome: Effects) -> str | None:
        if (problem := self._difference(config, outcome)) and problem.startswith(_OUTSIDE):
            raise CannotJudge(f"{problem}; that may be scratch memory, so pass it as an argument")
        return problem

    def _difference(self, config: Config, outcome: Effects) -> str | None:
        """Rounding is measured only where the tolerance of the dtype fails, since it takes further runs."""
        misfit = self._misfit(outcome)
        if not (problem := misfit or self._values(outcome, {}, {})):
            return None
        if self._unsteadiness:
            raise CannotJudge(f"the default config differs from itself in a second run: {self._unsteadiness}")
        if misfit or self.function.options.atol is not None:
            return problem
        noise = self._noise
        if not (problem := self._values(outcome, noise, {})):
            return None
        # No need to measure the config's own rounding, if none could be enough.
        if self._values(outcome, noise, None):
            return problem

        def run(inputs: Inputs) -> Outputs:
            effects = run_config(self.function, config, inputs, self.device)
            # Where a tile follows the dtype, the fp32 run differs by a fault of the tiling too.
            return effects.outputs if effects.launches == outcome.launches else {}

        own_noise = rounding.noise_of(_unless_refused(run), self.inputs, outcome.outputs)
        return self._values(outcome, noise, own_noise)

    def _misfit(self, outcome: Effects) -> str | None:
        count = sum(kind == "result" for kind, _ in self.outputs)
        if self.reference and len(self.reference.results) > len(outcome.results):
            raise CannotJudge("its `reference` returns more tensors than it does")
        if self.baseline and len(outcome.results) != count:
            return f"it returns {len(outcome.results)} tensors, not {count}"
        for place, storage in sorted(outcome.changed.items()):
            name = self.inputs.example.name_of(place)
            if ("storage", place) in self.outputs:
                continue
            if self.baseline:
                return f"{name}: it changed this argument, and the default config does not"
            if not any(_holds(storage, result) for result in outcome.results[:count]):
                raise CannotJudge(f"it changes {name}, which its `reference` neither changes nor returns")
        for key in self.outputs.keys() ^ outcome.outputs.keys():
            if key[0] == "outside":
                return f"{_OUTSIDE}: only one of two runs changes it"
            if key[0] == "number" and key in self.outputs and key not in outcome.settings:
                raise CannotJudge(f"{self._label(key)} is a number in only one of two runs")
            if "." in key[0] and self.baseline and key not in self.baseline.settings | outcome.settings:
                return f"{self._label(key)}: only one of two runs stores it"
        return None if self._settings_may_escape else self._escaped(outcome)

    @cached_property
    def _settings_may_escape(self) -> bool:
        return self.function.settings_may_escape(self.inputs.example.on_meta())

    def _escaped(self, outcome: Effects) -> str | None:
        """Nobody has checked what its callers do with another block size than the default's."""
        if self.baseline is None:
            return None
        ours, theirs = _plain_values(outcome, self.baseline), _plain_values(self.baseline, outcome)
        for key in sorted(ours.keys() | theirs.keys()):
            if (found := ours.get(key, "unchanged")) != (wanted := theirs.get(key, "unchanged")):
                return f"{self._label(key)}: it is {found}, not {wanted}"
        return None

    def _label(self, key: Key) -> str:
        kind, number = key
        if "." in kind:
            # What `save_for_backward` calls its list.
            return kind.replace(".to_save", ".saved_tensors") + f" (value {number})" * (number > 1)
        if kind == "storage":
            return self.inputs.example.name_of(number)
        return {"result": f"result {number}", "number": f"returned value {number}"}.get(kind, _OUTSIDE)

    def _values(self, outcome: Effects, noise: Noises, own_noise: Noises | None) -> str | None:
        """Without `own_noise`, as much is granted as rounding could ever explain."""
        inputs, options, found = self.inputs, self.function.options, outcome.outputs
        programs = max(one.atomic_programs for one in (outcome, self.baseline) if one)
        # A count may equal a setting by chance, so a number goes free only if it is one in both runs.
        settings = self.baseline.settings if self.baseline else {}
        wanted = self.outputs
        wanted |= {key: one for key, one in settings.items() if key in found and key not in wanted}
        found |= outcome.settings
        for key, expected in wanted.items():
            label = self._label(key)
            actual = found[key] if key in found else inputs.elements(key[1])
            if actual.numel() != expected.numel():
                return f"{label}: its shape is {list(actual.shape)}, not {list(expected.shape)}"
            if not actual.numel() or are_identical(actual, expected):
                continue
            endless = torch.tensor(math.inf).expand(actual.numel())
            own = Noise(endless, endless) if own_noise is None else own_noise.get(key)
            tolerance = rounding.tolerance_for(actual, inputs, programs)
            tolerance = replace(
                tolerance, rtol=options.rtol, atol=options.atol, noise=noise.get(key), own_noise=own
            )
            # Elements that the expected run left unwritten may hold anything.
            judged = written(expected, inputs.poison)
            ours, theirs = (
                one.where(judged.reshape(one.shape), one.new_zeros(())) for one in (actual, expected)
            )
            if problem := mismatch(ours, theirs, tolerance):
                return f"{label}: {problem}"
        return None

    @cached_property
    def _noise(self) -> Noises:
        return rounding.noise_of(_unless_refused(self._run), self.inputs, self.outputs)

    @cached_property
    def _unsteadiness(self) -> str | None:
        """More than rounding, which would otherwise be measured as such."""
        if not (self.baseline and self.default) or self.reference:
            return None
        try:
            again = run_config(self.function, self.default, self.inputs, self.device)
        except Refused as error:
            return str(error)
        return self._misfit(again) or self._values(again, {}, None)

    def _run(self, inputs: Inputs) -> Outputs:
        default = self.baseline and self.default
        baseline = run_config(self.function, default, inputs, self.device) if default else None
        return _merged(baseline, self.reference and run_reference(self.function, inputs))


def _plain_values(effects: Effects, other: Effects) -> dict[Key, str]:
    """Its words, and its numbers that are a setting in either run."""
    numbers, keys = effects.others | effects.settings, effects.settings.keys() | other.settings.keys()
    found = {key: one for key, one in numbers.items() if key in keys}
    return effects.words | {
        key: repr(one.item()) if one.numel() == 1 else "a tensor" for key, one in found.items()
    }


def _merged(baseline: Effects | None, reference: Effects | None) -> Outputs:
    return (baseline.outputs if baseline else {}) | (reference.outputs if reference else {})


def _unless_refused(run: Callable[[Inputs], Outputs]) -> Callable[[Inputs], Outputs]:
    """A launcher need not take fp32, or fit the UB with it. A device that was harmed fails its next run."""

    def tried(inputs: Inputs) -> Outputs:
        try:
            return run(inputs)
        except (CannotJudge, CompileError, Refused, RuntimeError):
            return {}

    return tried


def _holds(storage: torch.Tensor, result: torch.Tensor) -> bool:
    """Whether a changed argument is a result, as from a function that works in place."""
    tail = storage[len(storage) - result.numel() :]
    return len(storage) >= result.numel() and torch.equal(
        tail.float().nan_to_num(), result.reshape(-1).float().nan_to_num()
    )
