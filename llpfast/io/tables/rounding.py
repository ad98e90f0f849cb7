"""Ids that have passed through a float, and so merge people or places."""

import math

import pyarrow as pa
import pyarrow.compute as pc

ROUNDED = r"-?(?:\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{16,}[.,]0+)"
N_TESTED = 100


def rounded_ids(distinct: pa.Array) -> list[str]:
    found = distinct.filter(pc.match_substring_regex(distinct, rf"^(?:{ROUNDED}|\d{{17,20}})$"))
    in_full = pc.utf8_is_decimal(found)
    lost = _have_lost_digits(found.filter(in_full)[:N_TESTED].to_pylist())
    return found.filter(in_full if lost else pc.invert(in_full)).to_pylist()


def _have_lost_digits(ids: list[str]) -> bool:
    """Whether long ids that are written in full were floats once."""
    # Spreadsheets and JavaScript write zeros for the lost digits.
    if len(longer := [own for own in ids if len(own) > 17]) > 2 and all(own.endswith("00") for own in longer):
        return True
    # A cast keeps the float's value, whose last bit is often set. Snowflake ids may end in zero bits, but in more.
    steps = {own: int(math.ulp(own)) for own in map(int, ids)}
    exact = not any(own % step for own, step in steps.items())
    return exact and math.prod(steps.values()) > 1e9 and any(own // step % 2 for own, step in steps.items())
