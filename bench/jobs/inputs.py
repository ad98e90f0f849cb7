"""The jobs' input files, each made when first asked for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data import load_corpus
from bench.members import COLUMNS
from bench.reading import many_people

N_BAGS = 50


def mixed_table(n_rows: int) -> pd.DataFrame:
    """14 skewed numbers with gaps, 3 flags, 12 categories of 3 to 6,144 levels, and a date."""
    rng = np.random.default_rng(0)
    table = {f"x{j}": np.where(rng.random(n_rows) < 0.05, np.nan, rng.lognormal(size=n_rows)) for j in range(14)}
    table |= {f"flag{j}": rng.random(n_rows) < 0.3 for j in range(3)}
    table |= {f"kind{j}": "level" + pd.Series(rng.integers(3 * 2**j, size=n_rows)).astype(str) for j in range(12)}
    table |= {"day": np.datetime64("2020-01-01", "s") + 86_400 * rng.integers(1000, size=n_rows)}
    return pd.DataFrame(table)


def made_up(kind: str, n_rows: int) -> pd.DataFrame:
    """Rows with a `label`, and a `bag` that goes with it."""
    rng = np.random.default_rng(1)
    if kind == "table":
        rows = mixed_table(n_rows)
        signal = np.log(rows[["x0", "x1", "x2"]]).sum(axis=1) + 2 * rows["flag0"] - 2 * (rows["kind0"] == "level0")
    elif kind == "categories":
        levels = rng.integers(n_rows // 5, size=n_rows), rng.integers(10, size=n_rows)
        rows = pd.DataFrame({f"kind{j}": "level" + pd.Series(own).astype(str) for j, own in enumerate(levels)})
        signal = levels[0] % 2 + levels[1] - 5
    else:
        vectors = rng.standard_normal((n_rows, 384), np.float32)
        rows, signal = pd.DataFrame({"vector": list(vectors)}), vectors[:, :8].sum(axis=1)
    label = signal + rng.logistic(size=n_rows) > 0
    return rows.assign(label=label.astype(int), bag=rng.binomial(N_BAGS - 1, np.where(label, 0.55, 0.45)))


def posts(data: Path, kind: str, n_rows: int) -> pd.DataFrame:
    """Headlines by "people" of ten posts each, or by the 650 "members" who wrote them. The rivals read `label`."""
    corpus = load_corpus(data, "congress").assign(label=lambda corpus: (corpus["party"] == "Republican").astype(int))
    corpus, copies = corpus[[*COLUMNS, "label"]], -(-n_rows // len(corpus))
    rows = many_people(corpus, copies) if kind == "people" else pd.concat([corpus] * copies, ignore_index=True)
    return rows.iloc[np.linspace(0, len(rows) - 1, n_rows).astype(int)]


@dataclass
class Inputs:
    data: Path
    folder: Path

    def __getitem__(self, name: str) -> Path:
        """A name is KIND-ROWS.FORMAT, such as people-1000.csv."""
        path = self.folder / name
        if not path.exists():
            kind, size = path.stem.split("-")
            rows = posts(self.data, kind, int(size)) if kind in ("people", "members") else made_up(kind, int(size))
            draft = path.with_suffix(".draft")
            if path.suffix == ".csv":
                rows.to_csv(draft, index=False)
            elif path.suffix == ".jsonl":
                rows.to_json(draft, orient="records", lines=True)
            else:
                rows.to_parquet(draft, index=False)
            draft.rename(path)
        return path
