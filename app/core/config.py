"""A launch configuration."""

from collections.abc import Iterator, Mapping

from .errors import InputError, unknown
from .values import Value, parse_like, parse_plain, spell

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

    def overridden(self, typed: Mapping[str, object]) -> "Config":
        """This config with a user's values, whose keys and types must be among its own."""
        names = {name.lower(): name for name in self}
        changes: dict[str, Value] = {}
        for typed_name, typed_value in typed.items():
            name = names.get(typed_name.lower())
            if name is None:
                raise unknown("config key", typed_name, self)
            if "variant" not in self or self[name] is None:  # A decorated function's knob takes any value.
                value = parse_plain(typed_value, f"config {name}")
                changes[name] = str(typed_value).strip() if isinstance(value, str) else value
                continue
            value = parse_like(self[name], typed_value, f"config {name}")
            if type(value) is int and not 1 <= value <= MAX_CONFIG_VALUE:
                raise InputError(f"config {name} must be between 1 and {MAX_CONFIG_VALUE}, not {value}")
            changes[name] = value
        return Config(self, **changes)
