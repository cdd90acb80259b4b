"""A workload's candidates, one for each distinct way to launch it."""

from collections.abc import Iterator, Sequence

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
        self._keys: dict[Config, str] = {}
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
        self._keys[config] = key = self._key(self._workload, config)
        return self._by_launches.setdefault(key, config)

    def twins(self, config: Config, elsewhere: Workload) -> Iterator[Config]:
        """The configs that launch like `config` here, but not at that other row count."""
        alike = [one for one, key in self._keys.items() if key == self._keys.get(config)]
        return (one for one in alike if self._key(elsewhere, one) != self._key(elsewhere, config))

    def adopt(self, config: Config) -> Config:
        """Add a config from another release of the operator, whose keys may have been others."""
        return self.add(self.default.replace(**{key: config[key] for key in config if key in self.default}))

    def _key(self, workload: Workload, config: Config) -> str:
        try:
            requests = self._operator.requests(workload, config, self._chip)
        except InputError:
            return config.key  # It stays, so that its trial records why it cannot run.
        distinct = map(self._compiler.without_inert_options, requests)
        return repr([(one.specialisation(), one.axes, *one.arguments.values()) for one in distinct])
