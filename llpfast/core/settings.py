"""Checks of estimators' settings."""

from collections.abc import Callable
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    wanted: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda value: self.allows(value) or other.allows(value))


def number(low: float = -inf, high: float = inf, *, above: bool = False) -> Rule:
    """A finite number from `low`, or `above` it, up to `high`."""
    wanted = (
        "a finite number" + f" {'above' if above else 'from'} {low:g}" * (low > -inf) + f" to {high:g}" * (high < inf)
    )

    def allows(value: Any) -> bool:
        return (
            isinstance(value, Real)
            and low <= float(value) <= high
            and abs(value) != inf
            and (value, above) != (low, True)
        )

    return Rule(wanted, allows)


def whole(low: int) -> Rule:
    return Rule(f"a whole number from {low}", lambda value: isinstance(value, Integral) and int(value) >= low)


def one_of(*choices: str | None) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda value: isinstance(value, str | None) and value in choices)


BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
SEED = whole(0) | one_of(None) | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))


def check_settings(estimator: Any) -> None:
    """Hold each setting to its entry in the estimator's `rules`."""
    for name, rule in estimator.rules.items():
        if not rule.allows(value := getattr(estimator, name)):
            owner = type(estimator).__name__
            raise ValueError(f"The '{name}' parameter of {owner} must be {rule.wanted}; got {value!r:.80}.")
