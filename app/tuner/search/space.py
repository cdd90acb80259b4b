"""A workload's candidates, one for each distinct way to launch it."""

from collections.abc import Sequence

from ...compiler.screen import compiler_for
from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError
from ...core.workload import Workload
from ...operators.protocol import tunable_of


class Space:
    def __init__(self, workload: Workload, chip: Chip, configs: Sequence[Config] | None = None) -> None:
        """`configs` stand in for the operator's own space. The default config always comes first."""
        self._workload = workload
        self._chip = chip
        self._operator = tunable_of(workload.op)
        self._compiler = compiler_for(chip)
        self._by_launches: dict[str, Config] = {}
        self.default = self._operator.default(workload, chip)
        offered = self._operator.candidates(workload, chip) if configs is None else configs
        distinct = dict.fromkeys([self.default, *offered])
        for config in distinct:
            self.add(config)
        self.collapsed = len(distinct) - len(self._by_launches)
        """How many configs were left out because they launch like an earlier one."""

    @property
    def configs(self) -> list[Config]:
        return list(self._by_launches.values())

    def add(self, config: Config) -> Config:
        """Returns the candidate that stands for `config`."""
        try:
            requests = self._operator.requests(self._workload, config, self._chip)
            distinct = map(self._compiler.without_inert_options, requests)
            key = repr([(one.specialisation(), one.axes, *one.arguments.values()) for one in distinct])
        except InputError:
            key = config.key  # It stays, so that its trial records why it cannot run.
        return self._by_launches.setdefault(key, config)

    def adopt(self, config: Config) -> Config:
        """Add a config from another release of the operator, whose keys may have been others."""
        return self.add(self.default.replace(**{key: config[key] for key in config if key in self.default}))
