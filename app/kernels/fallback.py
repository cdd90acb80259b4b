"""What runs in place of a default config that this host's compiler refuses."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ..core.chips import Chip
from ..core.config import Config
from ..core.snapshot import Family, family_of
from ..core.workload import Workload
from ..runtime.problems import Problems, describe
from .operator import candidates, load_operator

Result = TypeVar("Result")

_SHRINKAGES = (2, 4, 16)
# By name, since each Triton has its own, in modules that move between releases.
_COMPILERS_REFUSALS = ("MLIRCompilationError", "OutOfResources", "PTXASError", "CompileTimeAssertionFailure")

# Without the row count, or every new batch size would pay for the failed compile again.
_substitutes: dict[tuple[Family, Chip, Config], Config] = {}
_problems = Problems()


def default_in_effect(workload: Workload, chip: Chip) -> Config:
    default = load_operator(workload.op).default(workload, chip)
    return _substitutes.get((family_of(workload), chip, default), default)


def is_refusal(error: Exception) -> bool:
    return type(error).__name__ in _COMPILERS_REFUSALS


def replace_default(
    workload: Workload, chip: Chip, refusal: Exception, attempt: Callable[[Config], Result]
) -> Result:
    """Try smaller tiles, and put the first that works into effect. Raises `refusal` if none does."""
    operator = load_operator(workload.op)
    default = operator.default(workload, chip)
    for config in dict.fromkeys(_smaller(default, candidates(workload, chip))):
        try:
            result = attempt(config)
        except Exception as error:
            if is_refusal(error):
                continue
            raise
        _substitutes[family_of(workload), chip, default] = config
        _problems.note(
            f"{workload} runs [{config.key}], since its default [{default.key}] does not compile here",
            describe(refusal),
        )
        return result
    raise refusal


def _smaller(default: Config, space: list[Config]) -> Iterator[Config]:
    """Few, since each costs a compile. Only the operator's own candidates are sure to serve the workload."""

    def area(config: Config) -> int:
        return int(config.get("BT", 1)) * int(config.get("BLOCK_N", 1))

    def preference(config: Config) -> tuple[bool, int, int]:
        changed = sum(config.get(key) != default[key] for key in default if key not in ("BT", "BLOCK_N"))
        return config.variant != default.variant, changed, -area(config)

    ranked = sorted(space, key=preference)
    groups = [[one for one in ranked if area(one) * factor <= area(default)] for factor in _SHRINKAGES]
    # A compiler's crash may follow the variant and not the size.
    groups.append([one for one in ranked if one.variant != default.variant and area(one) <= area(default)])
    yield from (group[0] for group in groups if group)
    if default.get("multibuffer"):
        yield default.replace(multibuffer=False)
