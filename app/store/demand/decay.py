"""How demand fades.

A row's `log_weight` is the logarithm of the sum of its calls, each multiplied by a factor that grows with
the time of the call. So newer calls weigh more, rows compare as they are stored, and none is ever rewritten
because time has passed. Without the logarithm, the factor would overflow.
"""

import math
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Double, case, func

HALF_LIFE_DAYS = 2
"""Stored weights depend on it, so a change needs a migration."""

_MEAN_LIFE_DAYS = HALF_LIFE_DAYS / math.log(2)
# PostgreSQL takes an underflow or an overflow for an error.
_LEAST_EXPONENT, _GREATEST_EXPONENT = -500.0, 100.0


def log_weight(calls: int, moment: datetime) -> float:
    return math.log(max(calls, 1)) + _lives(moment)


def log_sum(one: ColumnElement[float], other: ColumnElement[float]) -> ColumnElement[float]:
    larger = case((one > other, one), else_=other)
    return larger + func.ln(1.0 + _exp(-func.abs(one - other, type_=Double)), type_=Double)


def daily_calls(weight: ColumnElement[float], moment: datetime) -> ColumnElement[float]:
    """The weight at `moment`, scaled so that a steady rate of calls reads as its calls a day."""
    return _exp(weight - (_lives(moment) + math.log(_MEAN_LIFE_DAYS)))


def _lives(moment: datetime) -> float:
    return moment.timestamp() / 86400 / _MEAN_LIFE_DAYS


def _exp(exponent: ColumnElement[Any]) -> ColumnElement[float]:
    bounded = case(
        (exponent < _LEAST_EXPONENT, _LEAST_EXPONENT),
        (exponent > _GREATEST_EXPONENT, _GREATEST_EXPONENT),
        else_=exponent,
    )
    return func.exp(bounded, type_=Double)
