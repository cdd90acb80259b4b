"""What is kept of a decorated function's calls, and the row counts that can share it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.config import Config
from ..core.errors import InputError
from ..core.snapshot import family_of
from ..core.workload import Workload
from ..runtime import Dispatcher
from ..runtime.answers import Answer
from ..runtime.row_patterns import Patterns, Sample
from .calls.key import Key
from .decorated import Admission, Tuned

_DIGEST = re.compile("[0-9a-f]{12}")


@dataclass(slots=True, eq=False)
class Shape:
    """Calls with one key and one row count, or a stretch of row counts, and what they last ran."""

    own: Callable[..., Any]
    """The function, with its own default."""
    run: Callable[..., Any]
    """The function, with the settings of `config`."""
    workload: Workload | None = None
    """None where there is nothing to look up."""
    key: Key | None = None
    chip: str = ""
    is_capturing: Callable[[], bool] = bool
    any_private: Callable[[Sequence[Any]], bool] | None = None
    """None on a device that has no formats."""
    is_observed: bool = False
    answer: Answer | None = None
    """The dispatcher's, which `config` follows."""
    config: Config | None = None
    may_write: bool = True
    """Whether the function's Python can change a tensor in place."""
    changes_objects: bool = False
    draws: bool = False
    """Whether its last first call drew random numbers."""
    is_stretch: bool = False
    """It then never changes, and is dropped with its answer."""
    admits: Admission | None = None
    """What the first call at each row count of a stretch must pass."""


def widen(
    patterns: Patterns[Shape],
    function: Tuned,
    shape: Shape,
    call_key: tuple[Any, ...],
    call: tuple[tuple[Any, ...], dict[str, Any]],
    dispatcher: Dispatcher,
) -> None:
    """Have a shape that has run serve the row counts around its own, once one like it has had other rows.

    `Key` spells a call by comparing its numbers with one another and with the parameters' defaults. Within
    a stretch each comparison comes out as for this call. Its family also had another row count, so no
    growing number is spelled out in it.
    """
    assert shape.workload is not None and shape.answer is not None
    workload, family = shape.workload, family_of(shape.workload)
    if not (found := patterns.learn(Sample(call_key, (family, shape.chip), (workload.rows,)))):
        return
    numbers = [one.default for one in function.parameters.values() if type(one.default) is int]
    if (choice := shape.answer.choice).config != shape.config:
        return  # The champion is not among this call's choices, but may be among the next one's.
    if not (choice.champion and choice.workload == workload):
        # At some row count the call may also be one of another family, which spells that number out.
        others = (one[3] for one in dispatcher.families(workload.op) if one[:3] == family[:3])
        words = [str(word) for attrs in others for name, word in attrs if (name, word) not in workload.attrs]
        if any(map(_DIGEST.fullmatch, words)):
            return
        numbers += [int(digits) for word in set(words) for digits in re.findall("[0-9]+", word)]
    try:
        tests = [*function.admissions(*call), *_same_choices(function, shape.config, call)]
    except InputError:
        return
    admits = tests[0] if len(tests) == 1 else lambda args, kwargs: all(test(args, kwargs) for test in tests)
    rows = dispatcher.reach(workload, shape.key)
    found[0].add(found[1], rows, replace(shape, is_stretch=True, admits=admits if tests else None), numbers)


def _same_choices(
    function: Tuned, config: Config | None, call: tuple[tuple[Any, ...], dict[str, Any]]
) -> Iterator[Admission]:
    def choices(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        arguments = function.bind(args, kwargs)
        settings = None if config is None else function.settings(arguments, config)
        return [*function.knobs(arguments)], function.default(arguments), settings

    def are_same(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            return choices(args, kwargs) == own
        except Exception:  # The ordinary way meets it again.
            return False

    if function.choices_follow_the_call:
        own = choices(*call)
        yield are_same
