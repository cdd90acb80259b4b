"""The calls that a decorated function has had, and the configs that are ready for a graph's capture."""

from typing import TYPE_CHECKING

from ..core.config import Config
from ..core.snapshot import Entry, Family, family_of
from ..core.workload import Workload
from ..runtime import Choice
from ..runtime.compilers import users_functions
from ..runtime.problems import Problems, describe
from .batching import unbatched
from .decorated import Arguments, Tuned

if TYPE_CHECKING:
    from .warming import SeenCall

MAX_FAMILIES = 1024

_problems = Problems()


class Seen:
    def __init__(self, function: Tuned) -> None:
        self._function, self.name = function, function.name
        self.any_config_is_right = function.any_config_is_right
        self._calls: dict[tuple[Family, str], SeenCall] = {}
        self._compiled: dict[tuple[Family, str], dict[Config | None, Entry | None]] = {}
        users_functions.add(self)

    def note(self, workload: Workload, chip: str, arguments: Arguments) -> None:
        """Of each family it keeps one call. At one row, a number that follows the rows is hard to tell."""
        known = self._calls.get(place := (family_of(workload), chip))
        if known.rows == 1 < workload.rows if known else len(self._calls) < MAX_FAMILIES:
            from .warming import SeenCall  # It loads torch, which decorating must not.

            with _problems.tolerating(f"a call of {self.name} cannot be warmed up"):
                self._calls[place] = SeenCall.of(self._function, arguments, workload.rows)

    def compiled(self, workload: Workload, chip: str) -> dict[Config | None, Entry | None]:
        """The family's configs that have run or were warmed up, the latest last, and their champions."""
        if len(self._compiled) > MAX_FAMILIES:
            self._compiled = {}
        return self._compiled.setdefault((family_of(workload), chip), {})

    def warm_up(self, chip_name: str, choice: Choice) -> bool:
        workload, family = choice.workload, family_of(choice.workload)
        own = self._calls.get((family, chip_name))
        alike = (
            one for (of, chip), one in self._calls.copy().items() if (of[:3], chip) == (family[:3], chip_name)
        )
        for call in [own] if own else alike:
            if self._load(call, workload, choice.config):
                self.compiled(workload, chip_name)[choice.config] = choice.champion if choice.config else None
                for rows in _other_specialisations(choice):
                    self._load(call, workload.with_rows(rows), choice.config)
                return True
        return False

    def _load(self, call: "SeenCall", workload: Workload, config: Config | None) -> bool:
        """Raises only if a champion does not compile."""
        launches = []
        try:
            launches = call.launches(self._function, workload, config)
            with call.current():
                for launch in launches:
                    unbatched(launch.load)()
        except Exception as error:
            if launches and config is not None:
                raise
            _problems.note(f"{self.name} is not warmed up", f"{workload}: {describe(error)}")
            return False
        return bool(launches)


def _other_specialisations(choice: Choice) -> list[int]:
    """Triton compiles a kernel again for a number that is 1, and for one that 16 divides."""
    champion, multiple = choice.champion, choice.workload.row_multiple
    if not (champion and choice.config and choice.match == "exact"):
        return []
    rows = champion.workload.rows
    near = (rows + step * multiple for step in sorted(range(-16, 17), key=abs))
    kinds: dict[tuple[bool, bool], int] = {}
    for one in near:
        if champion.min_rows <= one <= champion.max_rows:
            kinds.setdefault((one == 1, one % 16 == 0), one)
    return [one for one in kinds.values() if one != rows]
