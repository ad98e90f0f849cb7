"""The `Bags` container."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

import llpfast.bags.checks as checks
from llpfast.bags.fields import PER_BAG, BagFields, merge_fields
from llpfast.bags.join import join_pairs, look_up, warn_of_problems
from llpfast.bags.keys import as_series
from llpfast.bags.order import index_of, row_order
from llpfast.core.threads import map_ranges, resolve_threads

# Marks the dtype of positions that are a random sample of every bag, and holds their number. scikit-learn hands only
# the positions from a splitter to the slicing of y, through `np.asarray`, which would drop a subclass.
SAMPLE_SIZE = "within_bag_sample_size"


class Bags(BagFields):
    """Groups of rows with known class proportions. Pass it to an estimator as ``y``.

    It is immutable. ``bags[rows]`` keeps those rows and every bag that still has one. Pandas objects that are
    indexed by the bags' names may come in any order.

    Parameters
    ----------
    membership : sparse matrix or array of shape (n_rows, n_bags)
        One where a row is in a bag. A row may be in any number of bags, or in none. Empty bags are dropped.
    proportions : array or data frame of shape (n_bags, n_classes), or (n_bags,)
        Each bag's class shares, which sum to 1 up to rounding, or its counts or percentages of all the classes;
        or the shares of ``classes[1]`` alone.
    classes : sequence, optional
        The label of each column. By default a data frame's column names, or 0, 1, ...
    names : sequence of shape (n_bags,), optional
        By default a data frame's index, or 0, 1, ...
    weights : array of shape (n_bags,), optional
        Weight 2 counts a bag twice; weight 0 ignores it.
    upper : like `proportions`, optional
        Makes each proportion a range, from `proportions` up to `upper`.
    source : str
        A name for where these proportions come from.

    Attributes
    ----------
    membership : csr_array of shape (n_rows, n_bags)
    classes : ndarray of shape (n_classes,)
        Sorted; the columns of `proportions` follow it.
    proportions, lower, upper : ndarray of shape (n_bags, n_classes)
        The ends are None unless ranges were given; `proportions` then holds their middles.
    names, weights, sizes, original_sizes : ndarray of shape (n_bags,)
        `original_sizes` counts the rows before any slicing.
    sources, source_names : ndarray
        Each bag's source, as a position in `source_names`.
    is_label, is_whole : ndarray of shape (n_bags,)
        Whether a bag is a labelled row; whether it has all its rows, or `WithinBagKFold`'s sample of them.
    joins : tuple of JoinReport
        What was matched and dropped, for each source that was built from keys.
    row_index : pandas.Index or None
        The index of the keys or labels, if they were a pandas object. Estimators compare it with that of ``X``.

    Examples
    --------
    >>> import pandas as pd
    >>> from llpfast import Bags
    >>> votes = pd.DataFrame({"D": [450, 300], "R": [550, 700]}, index=["Ohio", "Utah"])
    >>> bags = Bags.from_groups(["Ohio", "Utah", "Ohio"], votes)
    >>> bags.sizes.tolist(), bags.proportions.round(2).tolist()
    ([2, 1], [[0.45, 0.55], [0.3, 0.7]])
    """

    def __init__(
        self,
        membership: Any,
        proportions: Any,
        classes: Any = None,
        names: Any = None,
        weights: Any = None,
        *,
        upper: Any = None,
        source: str = "bags",
    ) -> None:
        membership = checks.check_membership(membership)
        names = checks.check_names(names, proportions, membership.shape[1])
        if not membership.nnz:
            raise ValueError(f"No row is in any bag: membership, of shape {membership.shape}, is all zeros.")
        self._start(membership, names, weights, source)._set_proportions(proportions, upper, classes)
        if not self.sizes.all():
            rows, columns = membership.nonzero()
            _, kept, report = join_pairs(rows, names[columns], pd.Index(names), len(self), 1, source)
            self._set(**vars(self.select(kept)) | {"joins": (report,)})
            warn_of_problems(report)

    @classmethod
    def from_groups(cls, keys: Any, proportions: Any, **options: Any) -> "Bags":
        """Make a bag of the rows that share a key.

        Parameters
        ----------
        keys : sequence of shape (n_rows,)
            A row whose key is missing, or not in `proportions`, is in no bag.
        proportions, **options
            As for `from_pairs`.
        """
        options, keys = {"row_index": index_of(keys)} | options, as_series(keys, "keys")
        return cls.from_pairs(np.arange(len(keys)), keys, proportions, len(keys), **options)

    @classmethod
    def from_pairs(
        cls,
        rows: Any,
        keys: Any,
        proportions: Any,
        n_rows: int,
        *,
        classes: Any = None,
        weights: Any = None,
        upper: Any = None,
        min_size: int = 1,
        source: str = "bags",
        row_index: pd.Index | None = None,
    ) -> "Bags":
        """Make bags, which may overlap, from a long table of (row, key) pairs.

        Keys match exactly, or failing that across case, spaces and leading zeros. Whatever is dropped is
        counted in `joins` and in a `JoinWarning`.

        Parameters
        ----------
        rows, keys : sequences of one length
            A position in ``X``, and the key of a bag that it is in.
        proportions : DataFrame, Series or dict
            By key: a share for each class, or the share of ``classes[1]``.
        n_rows : int
            The number of rows in ``X``.
        classes, weights, upper, source
            As for `Bags`; `weights` and `upper` are looked up by key too.
        min_size : int
            Bags with fewer rows are dropped.
        row_index : pandas.Index, optional
            The index of the frame whose positions `rows` are.
        """
        if row_index is not None and len(row_index) != n_rows:
            raise ValueError(f"row_index has {len(row_index):,} labels, but n_rows is {n_rows:,}.")
        table = checks.as_table(proportions)
        membership, kept, report = join_pairs(rows, keys, table.index, n_rows, min_size, source)
        table = table.iloc[kept]
        weights, upper = look_up(weights, table.index, "weights"), look_up(upper, table.index, "upper")
        bags = cls.__new__(cls)._start(membership, np.array(table.index), weights, source)
        bags._set_proportions(table, upper, classes)
        warn_of_problems(report)
        return bags._set(joins=(report,), row_index=row_index)

    @classmethod
    def from_labels(cls, y: Any, *, source: str = "labels") -> "Bags":
        """Make a bag of one from each labelled row. None, NaN or "" marks a row without a label."""
        codes, classes = checks.check_labels(y)
        rows = np.flatnonzero(codes >= 0)
        membership = checks.membership_from_pairs(rows, np.arange(len(rows)), (len(codes), len(rows)))
        proportions = np.zeros((len(rows), len(classes)))
        proportions[np.arange(len(rows)), codes[rows]] = 1
        bags = cls.__new__(cls)._start(membership, rows, None, source, is_label=True)
        return bags._set(classes=classes, proportions=proportions, lower=None, upper=None, row_index=index_of(y))

    @classmethod
    def concat(cls, parts: "Iterable[Bags] | Mapping[str, Bags]") -> "Bags":
        """Combine sources of bags over the same rows, aligning their classes by name.

        Each part stays a source of its own. A dict names the sources.
        """
        named = list(parts.items()) if isinstance(parts, Mapping) else [("", part) for part in parts]
        if not named or not all(isinstance(part, Bags) for _, part in named):
            found = [type(part).__name__ for _, part in named]
            raise TypeError(f"concat needs one or more Bags, got {found}. For labels use Bags.from_labels.")
        index = next((part.row_index for _, part in named if part.row_index is not None), None)
        fields = merge_fields([(title, part._in_order(index)) for title, part in named])
        return cls.__new__(cls)._set(**fields, row_index=index)

    @property
    def n_bags(self) -> int:
        """The number of bags; ``len`` counts the rows."""
        return self.membership.shape[1]

    @property
    def shape(self) -> tuple[int]:
        """``(n_rows,)``, as scikit-learn expects of ``y``."""
        return (len(self),)

    def replace(self, *, proportions: Any = None, weights: Any = None, membership: Any = None) -> "Bags":
        """Return the same bags with other proportions (which replace any ranges), weights or members."""
        bags = copy.copy(self)
        if membership is not None:
            membership = checks.check_membership(membership)
            sizes = np.bincount(membership.indices, minlength=membership.shape[1])
            if len(sizes) != self.n_bags or not sizes.all():
                raise ValueError(f"membership must fill {self.n_bags} bags; it fills {(sizes > 0).sum()}.")
            index = self.row_index if membership.shape[0] == len(self) else None
            bags._set(membership=membership, sizes=sizes, original_sizes=sizes, joins=(), row_index=index)
        if proportions is not None:
            bags._set_proportions(proportions, None, self.classes)
        if weights is not None:
            bags._set(weights=checks.check_weights(weights, self.names))
        return bags

    def select(self, bag_index: Any) -> "Bags":
        """Return some of the bags, chosen by positions or a mask, over the same rows."""
        kept = _positions(bag_index, self.n_bags)
        fields = {name: value[kept] for name in PER_BAG if (value := getattr(self, name)) is not None}
        return copy.copy(self)._set(membership=self.membership[:, kept], **fields)

    def means(self, row_values: Any, n_threads: int | None = None) -> Any:
        """Average an array or sparse matrix of shape (n_rows, ...) over each bag's rows."""
        if not sparse.issparse(row_values):
            row_values = np.asarray(row_values)
        if row_values.shape[:1] != self.shape:
            raise ValueError(f"Got values of shape {row_values.shape} for bags over {len(self)} rows.")
        if sparse.issparse(row_values):
            # By columns, the product would first convert the operand to columns too.
            by_bag, rows = self.membership.T.tocsr(), row_values.tocsr()
            n_threads = resolve_threads(n_threads, rows.nnz)
            parts = map_ranges(lambda start, stop: by_bag[start:stop] @ rows, self.n_bags, n_threads, n_threads)
            sums = sparse.vstack(parts, format="csr")
        else:
            sums = self.membership.T @ row_values
        return sums / (self.sizes if sums.ndim == 1 else self.sizes[:, None])

    def __len__(self) -> int:
        return self.membership.shape[0]

    def __getitem__(self, rows: Any) -> "Bags":
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]
        is_sample = isinstance(rows, np.ndarray) and (rows.dtype.metadata or {}).get(SAMPLE_SIZE) == rows.size
        rows = _positions(rows, len(self))
        membership = self.membership[rows]
        sizes = np.bincount(membership.indices, minlength=self.n_bags)
        is_whole = self.is_whole
        if not is_sample:
            left_out = np.ones(len(self))
            left_out[rows] = 0
            is_whole = is_whole & (self.membership.T @ left_out == 0)
        index = None if self.row_index is None else self.row_index[rows]
        part = copy.copy(self)._set(membership=membership, sizes=sizes, is_whole=is_whole, joins=(), row_index=index)
        return part.select(sizes > 0)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise ValueError(
            "Bags hold no label for each row, so they cannot become an array. To cross-validate, pass "
            "cv=llpfast.BagKFold(5) in place of a number: folds of rows would leak the proportions. "
            "To train, use one of llpfast's estimators."
        )

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"Bags are immutable: use replace() or select() in place of setting {name}.")

    def __repr__(self) -> str:
        return (
            f"Bags({self.n_bags:,} bags over {len(self):,} rows, classes={self.classes.tolist()}, "
            f"sources={self.source_names.tolist()})"
        )

    def _in_order(self, index: pd.Index | None) -> "Bags":
        order = row_order(self.row_index, index)
        return self if order is None else copy.copy(self)._set(membership=self.membership[order], row_index=index)

    def _start(self, membership: Any, names: np.ndarray, weights: Any, source: str, is_label: bool = False) -> "Bags":
        sizes = np.bincount(membership.indices, minlength=len(names))
        return self._set(
            membership=membership,
            names=names,
            weights=checks.check_weights(weights, names),
            sizes=sizes,
            original_sizes=sizes,
            sources=np.zeros(len(names), dtype=np.intp),
            source_names=np.array([str(source)]),
            is_label=np.full(len(names), is_label),
            is_whole=np.full(len(names), True),
            joins=(),
        )

    def _set_proportions(self, proportions: Any, upper: Any, classes: Any) -> None:
        classes, middle, lower, upper = checks.check_proportions(proportions, upper, classes, self.names, self.sizes)
        self._set(classes=classes, proportions=middle, lower=lower, upper=upper)

    def _set(self, **fields: Any) -> "Bags":
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        if "membership" in fields:
            fields["membership"].sum_duplicates()
        vars(self).update(fields)
        return self


def as_bags(y: Any) -> Bags:
    """Return `Bags` unchanged, and plain labels as bags of one."""
    return y if isinstance(y, Bags) else Bags.from_labels(y)


def align_rows(y: Any, X: Any) -> Bags:
    """Return `as_bags(y)`, in the order of X's rows if both came with one pandas index in two orders."""
    return as_bags(y)._in_order(index_of(X))


def _positions(index: Any, length: int) -> np.ndarray:
    positions = np.arange(length)[index]
    if positions.ndim != 1:
        raise TypeError(f"Index Bags with a slice, a mask or a list of positions, not {index!r}.")
    return positions
