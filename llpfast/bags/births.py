"""Shares by age or sex for each first name, from counts of births and a life table."""

import re
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from llpfast.bags.keys import examples

# Few users of anything are older, so births before then may be absent.
OLDEST_NEEDED = 80
ENCODING_SAMPLE = 4096
# No name holds any of these, so they come from the program that saved the file again.
RESPELLING = str.maketrans(";\t|", ",,,", ' "')
TRAILING_COMMAS = re.compile(r",{1,100}(?=[\r\n]|$)")


def read_ssa_names(path: str | PathLike[str]) -> pd.DataFrame:
    """Read the US Social Security Administration's ``yobYYYY.txt`` files.

    Parameters
    ----------
    path : path-like
        A folder of them, or one.

    Returns
    -------
    DataFrame
        The columns name, sex, n and year.
    """
    path, pattern = Path(path), "yob[0-9][0-9][0-9][0-9].txt"
    files = [path] if path.is_file() and path.match(pattern) else sorted(path.glob(pattern))
    if not files:
        raise ValueError(f"{path} is not a yobYYYY.txt file, nor a folder that has any. Unzip names.zip.")
    return pa.concat_tables([_read_year(file) for file in files]).to_pandas()


def age_shares(
    births: pd.DataFrame,
    life_table: pd.DataFrame,
    *,
    year: int,
    edges: Sequence[int] = (25,),
    min_age: int = 13,
) -> pd.DataFrame:
    """Estimate the age bands' shares among the living bearers of each name.

    Parameters
    ----------
    births : DataFrame
        The columns name, sex, year and n, as `read_ssa_names` returns them.
    life_table : DataFrame
        The columns birth_year, sex, age and lx (survivors to that age), for every age from 0. Birth years
        between those listed are interpolated; those outside take the nearest.
    year : int
        When the people were observed. An age is this less the year of birth.
    edges : sequence of int
        The first age of each band after the youngest.
    min_age : int
        Younger bearers are not counted. The default is the minimum age of most social networks.

    Returns
    -------
    DataFrame
        A row for each name, and a column for each band, such as "13-24" and "25+".
    """
    starts = [min_age, *edges]
    if len(starts) < 2 or any(first >= second for first, second in pairwise(starts)):
        raise ValueError(f"`edges` must rise from above `min_age={min_age}`, got {list(edges)}.")
    living = _living(births, life_table, year, min_age)
    missing = np.setdiff1d(year - np.arange(min_age, max(OLDEST_NEEDED, *edges) + 1), births["year"].unique())
    if len(missing):
        are_recent = missing[0] > births["year"].max()
        raise ValueError(
            f"Ages in {year} need the births of {len(missing)} more years ({examples(missing)}). "
            f"Read the files of all years{', or lower `year`' if are_recent else ''}."
        )
    bands = [f"{first}-{second - 1}" for first, second in pairwise(starts)] + [f"{starts[-1]}+"]
    return _shares(living, np.searchsorted(edges, year - living["year"], side="right"), bands)


def sex_shares(births: pd.DataFrame, life_table: pd.DataFrame, *, year: int, min_age: int = 13) -> pd.DataFrame:
    """Estimate the shares of each sex recorded at birth among the living bearers of each name.

    The parameters are those of `age_shares`.
    """
    living = _living(births, life_table, year, min_age)
    codes, sexes = living["sex"].factorize(sort=True)
    return _shares(living, codes, list(sexes))


def _read_year(file: Path) -> pa.Table:
    import chardet  # slow to import

    types = {"name": pa.string(), "sex": pa.string(), "n": pa.int64()}
    advice = "Its lines must read like Mary,F,7065, as published."
    content = file.read_bytes()
    try:
        text = content.decode(chardet.detect(content, max_bytes=ENCODING_SAMPLE)["encoding"] or "utf-8")
        table = csv.read_csv(
            pa.py_buffer(TRAILING_COMMAS.sub("", text.translate(RESPELLING)).encode()),
            read_options=csv.ReadOptions(column_names=list(types)),
            convert_options=csv.ConvertOptions(column_types=types, null_values=[]),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise ValueError(f"Cannot read {file}: {error}. {advice}") from error
    if strange := set(table["sex"].unique().to_pylist()) - {"F", "M"}:
        raise ValueError(f"{file} gives the sex as {examples(sorted(strange))}. {advice}")
    return table.append_column("year", pa.repeat(int(file.stem[3:]), len(table)))


def _living(births: pd.DataFrame, life_table: pd.DataFrame, year: int, min_age: int) -> pd.DataFrame:
    """Return the births of those old enough, with `n` reduced to the survivors in `year`."""
    from sklearn.utils import check_scalar

    check_scalar(year, "year", Integral)
    check_scalar(min_age, "min_age", Integral, min_val=0)
    _check_columns(births, "births", ["name", "sex", "year", "n"])
    _check_columns(life_table, "life_table", ["birth_year", "sex", "age", "lx"])
    births = births[births["year"] <= year - min_age]
    if births.empty:
        raise ValueError(f"Nobody in births is {min_age} or older in {year}. Check `year` and `min_age`.")
    cohorts = births.groupby(["sex", "year"])
    survival = np.empty(cohorts.ngroups)
    tables = {sex: _survival(life_table, sex) for sex in births["sex"].unique()}
    for cohort, (sex, born) in enumerate(cohorts.size().index):
        table, age = tables[sex], year - born
        survival[cohort] = np.interp(born, table.index, table[age]) if age in table else 0
    return births.assign(n=births["n"] * survival[cohorts.ngroup()])


def _survival(life_table: pd.DataFrame, sex: str) -> pd.DataFrame:
    """Return the share who survive, by year of birth (rows) and age (columns)."""
    table = life_table[life_table["sex"] == sex].pivot(index="birth_year", columns="age", values="lx")
    if table.empty or table.columns.tolist() != list(range(table.shape[1])) or table.isna().any(axis=None):
        raise ValueError(f"`life_table` must give lx for the sex {sex!r} at every age from 0, in each birth year.")
    return table.div(table[0], axis=0)


def _check_columns(table: pd.DataFrame, name: str, wanted: list[str]) -> None:
    if not set(wanted) <= set(table.columns):
        raise ValueError(f"{name} needs the columns {wanted}; it has {table.columns.tolist()}. Rename them.")
    if gaps := [column for column in wanted if table[column].isna().any()]:
        raise ValueError(
            f"{name} has missing values in {gaps}. Drop those rows, or read the table with "
            "keep_default_na=False, since Nan and None are names."
        )


def _shares(living: pd.DataFrame, codes: np.ndarray, classes: list[str]) -> pd.DataFrame:
    rows, names = living["name"].factorize(sort=True)
    cells = np.bincount(rows * len(classes) + codes, living["n"], len(names) * len(classes))
    counts = pd.DataFrame(cells.reshape(len(names), -1), index=names.rename("name"), columns=classes)
    totals = counts.sum(axis=1)
    return counts.div(totals, axis=0)[totals > 0]
