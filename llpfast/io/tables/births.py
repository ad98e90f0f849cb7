"""Proportions for first names, from files of births and a life table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import pandas as pd

from llpfast.bags import age_shares, read_ssa_names, sex_shares
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.class_columns import read_amounts
from llpfast.io.tables.columns import words
from llpfast.io.tables.files import Paths, as_list, find_files, split_part
from llpfast.io.tables.proportions import Shares
from llpfast.io.tables.reader import Reader

SSA_FILE = "yob????.txt"
SEXES = {"f": "F", "female": "F", "m": "M", "male": "M", "females": "F", "males": "M"}
# With the names that the Social Security Administration gives them.
LIFE_COLUMNS = {"birth_year": ["year"], "age": ["x"], "lx": ["l(x)"]}


@dataclass(frozen=True)
class Births:
    """Shares by age band or by sex for each first name. It stands in for `Proportions`.

    Parameters
    ----------
    path : path-like
        A folder of the US Social Security Administration's yobYYYY.txt files, or a table with the columns
        name, sex, year and n.
    life_table : path-like
        A table with the columns birth_year, sex, age and lx; or the SSA's cohort tables, a file for each sex.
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

    def read(self, reader: Reader, usual_keys: Sequence[str] = ()) -> Shares:
        """Return shares by name and class."""
        if self._ssa_files() or self._is_ssa_archive():
            births = read_ssa_names(self.path)
        else:
            births = _read_by_sex(reader, self.path, {"name": [], "year": [], "n": []}).astype({"year": int})
        life = _read_by_sex(reader, self.life_table, LIFE_COLUMNS).astype({"age": int})
        if self.ages:
            return Shares(age_shares(births, life, year=self.year, edges=self.ages, min_age=self.min_age))
        return Shares(sex_shares(births, life, year=self.year, min_age=self.min_age))

    def _ssa_files(self) -> list[PathLike]:
        path = Path(self.path)
        return [file for file in (path.glob("*") if path.is_dir() else [path]) if file.match(SSA_FILE)]

    def _is_ssa_archive(self) -> bool:
        """`read_ssa_names` says what to do with one."""
        if not is_zipfile(self.path):
            return False
        with ZipFile(self.path) as archive:
            return any(Path(name).match(SSA_FILE) for name in archive.namelist())


def _read_by_sex(reader: Reader, paths: Paths, columns: dict[str, list[str]]) -> pd.DataFrame:
    """Read columns that may have other names. Without a column for the sex, each file's name must give it."""
    frames = []
    for path in [paths] if split_part(as_list(paths)[0])[1] else find_files(paths, reader.note):
        table = reader.table(path, ["sex", *(name for own, others in columns.items() for name in (own, *others))])
        if table.path.name.startswith("PerLife"):
            raise ValueError(f"{path} is a period life table. Give the cohort tables, CohLifeTables_*.csv.")
        named = {SEXES[word] for word in words(table.path.stem).split() if word in SEXES}
        if "sex" not in table and len(named) == 1:
            frame = pd.DataFrame({"sex": [*named] * len(table)})
        else:
            frame = pd.DataFrame({"sex": table.text("sex").str.lower().map(SEXES)})
            table.reject(frame["sex"].isna(), "sex", "must be F or M.")
        for own, others in columns.items():
            name = table.first_of([own, *others], own)
            frame[own] = values = table.text(name) if own == "name" else read_amounts(table, name, [name])
            table.reject(own not in ("name", "n") and ~(values >= 0), name, "must be a number from 0.")
        if "n" not in frame:
            table.reject(
                frame.duplicated(["sex", "birth_year", "age"]), name, "repeats a sex, year and age. Remove the row."
            )
        elif (gaps := ~(frame["n"] >= 0)).any():
            reader.note(
                f"Rows left out for having no count: {gaps.sum():,}, the first at {table.where(gaps.argmax())}."
            )
            frame = frame[~gaps]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)
