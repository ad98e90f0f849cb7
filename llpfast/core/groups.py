"""Groups of columns, such as words, characters and numbers, and a matrix that knows its own."""

from typing import Any, NamedTuple

from scipy import sparse


class Group(NamedTuple):
    """The columns start:stop, which are on one scale, so that one prior variance suits all their weights."""

    name: str
    start: int
    stop: int


class GroupedMatrix(sparse.csr_array):
    """A `csr_array` whose columns are in `groups`. A choice of its rows keeps them; other results have none."""

    groups: tuple[Group, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        columns = key[1] if isinstance(key, tuple) and len(key) == 2 else ...
        whole = columns is ... or (isinstance(columns, slice) and columns == slice(None))
        if whole and isinstance(part, GroupedMatrix) and part.ndim == 2:
            part.groups = self.groups
        return part


def groups_of(X: Any) -> tuple[Group, ...]:
    """The groups of a `GroupedMatrix`, or of stored rows that were made from one; none for a plain matrix."""
    source = X if isinstance(X, GroupedMatrix) else getattr(X, "features", None)
    return tuple(getattr(source, "groups", ()))
