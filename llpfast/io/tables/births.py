"""Proportions for first names, from files of births and a life table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from llpfast.bags import age_shares, read_ssa_names, sex_shares
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.files import Paths
from llpfast.io.tables.reader import Reader

SEXES = {"f": "F", "female": "F", "m": "M", "male": "M"}


@dataclass(frozen=True)
class Births:
    """Shares by age band or by sex for each first name. It stands in for `Proportions`.

    Parameters
    ----------
    path : path-like
        A folder of the US Social Security Administration's yobYYYY.txt files, or a table with the columns
        name, sex, year and n.
    life_table : path-like
        A table with the columns birth_year, sex, age and lx.
    year : int
        When the people were observed.
    ages : sequence of int
        The first age of each band after the youngest. Without any, the classes are the sexes.
    min_age : int
    """

    path: PathLike
    life_table: Paths
    year: int
    ages: Sequence[int] = ()
    min_age: int = 13

    @property
    def paths(self) -> list[Paths]:
        return [self._ssa_files() or self.path, self.life_table]

    def read(self, reader: Reader, usual_keys: Sequence[str] = ()) -> pd.DataFrame:
        """Return shares by name and class."""
        if self._ssa_files():
            births = read_ssa_names(self.path)
        else:
            births = _read_by_sex(reader, self.path, ["name"], ["year", "n"]).astype({"year": int})
        life = _read_by_sex(reader, self.life_table, [], ["birth_year", "age", "lx"]).astype({"age": int})
        if self.ages:
            return age_shares(births, life, year=self.year, edges=self.ages, min_age=self.min_age)
        return sex_shares(births, life, year=self.year, min_age=self.min_age)

    def _ssa_files(self) -> list[PathLike]:
        path = Path(self.path)
        return [file for file in (path.glob("*") if path.is_dir() else [path]) if file.match("yob????.txt")]


def _read_by_sex(reader: Reader, paths: Paths, texts: list[str], numbers: list[str]) -> pd.DataFrame:
    table = reader.table(paths, ["sex", *texts, *numbers])
    frame = pd.DataFrame({name: table.text(name) for name in texts} | {"sex": table.text("sex").str.lower().map(SEXES)})
    table.reject(frame["sex"].isna(), "sex", "must be F or M.")
    for name in numbers:
        frame[name] = values = table.numbers(name, counts=[name])
        table.reject(np.isnan(values) | (values < 0), name, "must be a number from 0.")
    return frame
