"""Runs an operator's own rules on a traced number, and writes down what they did as one short function.

Each comparison becomes a guard. So wherever the function gives a result, the rules would give the same one.
"""

import operator
from collections.abc import Callable
from typing import Any

_Method = Callable[["Traced", Any], Any]


class Trace:
    def __init__(self, length: int) -> None:
        self.length = Traced(self, "length", length)
        self._lines: dict[str, str] = {}
        """By expression, so that each is worked out or checked once."""

    def computed(self, expression: str, value: float) -> "Traced":
        line = self._lines.setdefault(expression, f"v{len(self._lines)} = {expression}")
        return Traced(self, line.partition(" ")[0], value)

    def guarded(self, condition: str, holds: bool) -> bool:
        self._lines.setdefault(condition, f"if {'not ' * holds}({condition}): return None")
        return holds

    def function(self, result: str, names: dict[str, Any]) -> Callable[[int], Any]:
        """Of the length. It gives None where a guard fails."""
        source = "\n    ".join(["def at(length):", *self._lines.values(), f"return {result}"])
        exec(compile(source, "<plan of a call>", "exec"), names)
        return names["at"]  # type: ignore[no-any-return]


def _binary(symbol: str, apply: Callable[[Any, Any], Any], reflected: bool = False) -> _Method:
    def method(self: "Traced", other: Any) -> Any:
        if not isinstance(other, int | float | Traced):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        text, value = f"({left!r}) {symbol} ({right!r})", apply(value_of(left), value_of(right))
        return (self.trace.guarded if type(value) is bool else self.trace.computed)(text, value)

    return method


def value_of(number: Any) -> Any:
    return number.value if isinstance(number, Traced) else number


def pinned(number: Any) -> Any:
    """Its value, which the trace then requires."""
    if isinstance(number, Traced):
        number.trace.guarded(f"({number!r}) == ({number.value!r})", True)
    return value_of(number)


class Traced:
    """It is no subclass of `int`, whose value C code could read unseen."""

    def __init__(self, trace: Trace, name: str, value: Any) -> None:
        self.trace, self._name, self.value = trace, name, value

    __add__, __radd__ = _binary("+", operator.add), _binary("+", operator.add, True)
    __sub__, __rsub__ = _binary("-", operator.sub), _binary("-", operator.sub, True)
    __mul__, __rmul__ = _binary("*", operator.mul), _binary("*", operator.mul, True)
    __mod__, __rmod__ = _binary("%", operator.mod), _binary("%", operator.mod, True)
    __truediv__, __rtruediv__ = _binary("/", operator.truediv), _binary("/", operator.truediv, True)
    __floordiv__, __rfloordiv__ = _binary("//", operator.floordiv), _binary("//", operator.floordiv, True)
    __lt__, __le__ = _binary("<", operator.lt), _binary("<=", operator.le)
    __gt__, __ge__ = _binary(">", operator.gt), _binary(">=", operator.ge)
    __eq__, __ne__ = _binary("==", operator.eq), _binary("!=", operator.ne)

    def __neg__(self) -> "Traced":
        return self.trace.computed(f"-{self!r}", -self.value)

    def bit_length(self) -> int:
        return int(self.trace.computed(f"{self!r}.bit_length()", self.value.bit_length()))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(pinned(self))

    def __int__(self) -> int:
        return int(pinned(self))

    def __float__(self) -> float:
        return float(pinned(self))

    def __hash__(self) -> int:
        return hash(pinned(self))

    def __str__(self) -> str:
        return str(pinned(self))

    def __repr__(self) -> str:
        """Its variable in the trace's function."""
        return self._name
