"""Rows prepared for training: blocks that may live in memory, on disk or on other machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse

from llpfast.core.checks import check_matrix
from llpfast.core.columns import ColumnMap
from llpfast.core.matrix import Matrix, nonzero_rows, prepare_matrix
from llpfast.core.members import Members, arrange_members
from llpfast.core.solver import Iterate, Objective, minimize
from llpfast.core.subspace import Workspace

# `all_rows` is False for the rows in bags, True for all, or this for all but the rows of zeros.
NONZERO_ROWS = 2


@dataclass(frozen=True)
class Block:
    """Some rows with their bags. A bag may continue in other blocks; its number is the same in all.

    A `Data.map` step that leaves values by row for later steps returns a subclass with a field for them.
    """

    X: Matrix
    members: Members
    rows: np.ndarray  # where each row stood in the matrix that the block was made from
    offset: np.ndarray | None = field(default=None, kw_only=True)  # added to a linear model's scores
    # Results that are worth keeping from one call to the next, and that the next can do without.
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def build(cls, X: Any, membership: Any, all_rows: int = False, n_threads: int | None = None) -> "Block":
        known = nonzero_rows(check_matrix(X, n_threads)[0]) if all_rows == NONZERO_ROWS else np.ones(1, bool)
        if not known.all():
            membership = sparse.diags_array(1.0 * known).tocsr() @ membership
            membership.sum_duplicates()
        rows, members = arrange_members(membership, bool(all_rows), n_threads)
        if not known.all():
            rows = rows[known[rows]]
            members = replace(members, row_starts=members.row_starts[: len(rows) + 1])
        return cls(prepare_matrix(X, rows, n_threads), members, rows)

    @property
    def n_threads(self) -> int | None:
        return self.X.n_threads


@dataclass(frozen=True)
class Keyed:
    """An argument that consecutive passes share. By its key it is sent to workers, and hashed, only once."""

    key: int = field(default_factory=lambda: uuid4().int, init=False)


class Data(ABC):
    """All that a model may do with its rows. `function` is pure and defined at the top level of a module."""

    n_rows: int  # of X, counting rows in no bag
    n_features: int
    n_bags: int

    @abstractmethod
    def total(self, function: Callable[..., Any], *args: Any, merge: np.ufunc = np.add) -> Any:
        """`function(block, *args)`, an array or a tuple of arrays, merged over the blocks."""

    @abstractmethod
    def map(self, function: Callable[..., Block], *args: Any) -> "Data":
        """The data whose blocks are `function(block, *args)`."""

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """What depends on the rows alone, for the folds and grids that fit this one layout many times."""
        return {}

    def solve(self, objective: Objective, start: np.ndarray, max_iter: int, tol: Any, n_threads: int | None) -> Iterate:
        """`minimize` an objective over these rows. Rows with checkpoints may know the result already."""
        return minimize(
            objective, start, max_iter, tol, None, n_threads, self.cache.setdefault("workspace", Workspace())
        )

    def for_solver(self, fewer: bool) -> tuple["Data", ColumnMap]:
        """The same rows in the form that makes products quickest, and the map from its columns to X's.

        That is another order of columns. With `fewer` it may also drop and merge columns, or round to float32 for
        float32 operands.
        """
        return self, ColumnMap()


class RowSource(ABC):
    """Rows kept elsewhere, which estimators accept as X."""

    shape: tuple[int, int]

    @abstractmethod
    def prepare(self, membership: Any, all_rows: int, n_threads: int | None) -> Data:
        """As the function `prepare`."""

    @abstractmethod
    def dot(self, W: np.ndarray) -> np.ndarray:
        """X W, once: for prediction."""


class InMemory(Data):
    """One block, whose kernels use the threads."""

    def __init__(self, block: Block, n_rows: int) -> None:
        self.block = block
        self.n_rows, self.n_features, self.n_bags = n_rows, block.X.shape[1], block.members.n_bags

    def total(self, function: Callable[..., Any], *args: Any, merge: np.ufunc = np.add) -> Any:
        return function(self.block, *args)

    def map(self, function: Callable[..., Block], *args: Any) -> Data:
        return InMemory(function(self.block, *args), self.n_rows)

    def for_solver(self, fewer: bool) -> tuple[Data, ColumnMap]:
        if ("columns", fewer) not in self.cache:
            X, columns = self.block.X.for_solver(fewer)
            self.cache["columns", fewer] = InMemory(replace(self.block, X=X), self.n_rows), columns
        return self.cache["columns", fewer]


def prepare(X: Any, membership: Any, all_rows: int = False, n_threads: int | None = None) -> Data:
    """Check X and lay it out once, for any number of fits.

    `membership` is canonical CSR of shape (n_rows, n_bags). Rows in no bag are kept only if `all_rows`.
    """
    if not getattr(X, "shape", None):
        X = check_matrix(X)[0]
    n_rows = X.shape[0]
    if n_rows != membership.shape[0]:
        raise ValueError(f"X has {n_rows:,} rows but y describes {membership.shape[0]:,}; they must be the same rows.")
    if isinstance(X, RowSource):
        return X.prepare(membership, all_rows, n_threads)
    return InMemory(Block.build(X, membership, all_rows, n_threads), n_rows)
