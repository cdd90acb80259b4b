"""A launch configuration."""

from collections.abc import Callable, Iterator, Mapping

from .errors import unknown
from .values import Value, spell

COMMON_KEYS = ("variant", "BT", "BLOCK_N", "grid_multiple", "multibuffer", "num_warps", "num_stages")
MAX_CONFIG_VALUE = 1 << 20
_POSITION = {key: position for position, key in enumerate(COMMON_KEYS)}


class Config(Mapping[str, Value]):
    """An immutable, hashable mapping of `COMMON_KEYS` and then an operator's own keys."""

    __slots__ = ("_values", "key")

    def __init__(self, values: Mapping[str, Value] | None = None, /, **more: Value) -> None:
        merged = {**(values or {}), **more}
        order = sorted(merged, key=lambda name: (_POSITION.get(name, len(_POSITION)), name))
        self._values = {name: merged[name] for name in order}
        self.key = spell(self._values.items())
        """The canonical spelling."""

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return self._values == (other._values if isinstance(other, Config) else other)

    def __repr__(self) -> str:
        return f"Config({self.key})"

    @property
    def variant(self) -> str:
        return str(self["variant"])

    @property
    def tile_rows(self) -> int:
        return int(self["BT"])

    @property
    def tile_columns(self) -> int:
        return int(self["BLOCK_N"])

    def replace(self, **changes: Value) -> "Config":
        return Config(self, **changes)

    def overridden(
        self, typed: Mapping[str, object], parse: Callable[[str, Value, object], Value]
    ) -> "Config":
        """This config with a user's values for some of its keys. `parse` is the spec's `parse_setting`."""
        names = {name.lower(): name for name in self}
        changes: dict[str, Value] = {}
        for typed_name, typed_value in typed.items():
            if (name := typed_name if typed_name in self else names.get(typed_name.lower())) is None:
                raise unknown("config key", typed_name, self)
            changes[name] = parse(name, self[name], typed_value)
        return Config(self, **changes)
