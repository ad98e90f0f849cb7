"""Posts read once from users' files, pooled by person, and kept on disk."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pandas as pd
import pyarrow as pa

from llpfast.io.store.checkpoints import digest
from llpfast.io.store.folders import Manifest, opened, own_path, reuse_or_build
from llpfast.io.tables.atomic import PathLike
from llpfast.io.tables.files import Paths, as_list, find_files
from llpfast.io.tables.posts import Columns, Posts, as_series, stream_posts
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.scratch import scratch_folder

_POSTS = "posts"


def spool_posts(folder: PathLike | None, paths: Paths, *, reader: Reader | None = None, **columns: Any) -> Posts:
    """As `read_posts`, but the rows are mapped from a file, ready for `build_store` or `distribute`.

    The file is reused while the inputs' bytes and the settings stay the same. People come in no particular
    order.

    Parameters
    ----------
    folder : path-like or None
        As for `build_store`. It gets a copy of the posts, which only you can read. With None, the copy is
        temporary.
    paths, reader, **columns
        As for `read_posts`.

    Returns
    -------
    Posts
    """
    if folder is None:
        with scratch_folder(gettempdir()) as temporary:
            return spool_posts(temporary, paths, reader=reader, **columns)
    reader = reader or Reader()
    wanted = Columns(**columns).expanded(paths, reader)
    path, key = own_path(folder, "posts"), _key(paths, reader, wanted)

    def write(draft: Path, manifest: Manifest) -> None:
        # A reader of its own, whose notes are just those that a reuse must repeat. `_read` issues them.
        own = reader.quiet()
        _write(draft / _POSTS, stream_posts(paths, reader=own, scratch=draft, **vars(wanted)))
        if _key(paths, reader, wanted) != key:
            raise ValueError("The posts changed while they were being read. Run again once they are complete.")
        manifest["notes"] = own.notes

    return reuse_or_build(path, key, write, partial(_read, path, wanted, reader))[0]


def _key(paths: Paths, reader: Reader, columns: Columns) -> str:
    """Of the bytes: a file can change and keep its size and date."""
    files = []
    for path in find_files(paths):
        with path.open("rb") as file:
            files.append((str(path), hashlib.file_digest(file, "sha256").hexdigest()))
    settings = repr(replace(reader, progress=False)), repr(columns)
    return digest(files, list(map(str, as_list(paths))), settings)


def _write(path: Path, batches: Iterator[Posts]) -> None:
    with ExitStack() as stack:
        file, writer = stack.enter_context(path.open("wb")), None
        for posts in batches:
            table = _as_table(posts)
            writer = writer or stack.enter_context(pa.ipc.new_file(file, table.schema))
            writer.write_table(table)


def _as_table(posts: Posts) -> pa.Table:
    frames = {name: pd.DataFrame(getattr(posts, name)) for name in ("X", "users", "details", "conflicts")}
    columns = {f"{name} {column}": frame[column] for name, frame in frames.items() for column in frame}
    return pa.table(columns | {"n_posts": posts.n_posts}).replace_schema_metadata()


def _read(path: Path, columns: Columns, reader: Reader) -> Posts:
    with opened(path, [_POSTS]) as (manifest, contents):
        table = pa.ipc.open_file(pa.py_buffer(contents[_POSTS])).read_all()
        table.validate(full=True)

        def frame(name: str) -> pd.DataFrame:
            own = {c.removeprefix(f"{name} "): table[c] for c in table.column_names if c.startswith(f"{name} ")}
            series = {column: _mapped(cells) if name == "X" else as_series(cells) for column, cells in own.items()}
            return pd.DataFrame(series, pd.RangeIndex(len(table)), copy=False)

        X = frame("X") if columns.features else frame("X").iloc[:, 0] if columns.text else None
        users = frame("users").iloc[:, 0] if columns.user else None
        posts = Posts(X, users, table["n_posts"].to_numpy(), frame("details"), frame("conflicts"), columns)
        notes = list(map(str, manifest["notes"]))
    for note in notes:
        reader.note(note)
    return posts


def _mapped(cells: pa.ChunkedArray) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))
