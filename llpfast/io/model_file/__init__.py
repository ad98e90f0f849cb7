"""Save and load models: a zip archive of JSON and arrays, described in docs/reference/model-file.md."""

import io
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from llpfast import __version__
from llpfast.io.model_file.checks import check_model, count_personal_terms
from llpfast.io.model_file.codec import ARRAY_KINDS, decode, encode
from llpfast.io.tables.atomic import PathLike, atomic_output

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2 * 2**30
_HEADER = "llpfast.json"
_MODEL = "model.json"


class ModelFileError(ValueError):
    """A file that is too new, too large or no model file at all."""


def save(
    model: Any, path: PathLike, metadata: Mapping[str, Any] | None = None, *, inputs: Iterable[PathLike] = ()
) -> None:
    """Write a fitted model to one file, atomically and without pickle.

    The file holds the settings and what prediction needs. It holds no training rows and nothing about
    single bags, such as their names or biases.

    Parameters
    ----------
    model : estimator or Pipeline
        Made of llpfast's estimators and of scikit-learn's scalers, PCA, TruncatedSVD and TfidfTransformer.
    path : path-like
    metadata : dict, optional
        Any JSON values; `read_metadata` returns them.
    inputs : iterable of path-like
        The files that the model was trained on. Only those who can read them all can read the model.

    Raises
    ------
    TypeError
        If the model holds something that the file cannot. Nothing is written then.

    Warns
    -----
    UserWarning
        If ``TextFeatures(min_df=1)`` kept terms that only one training row has.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from llpfast import AutoFeatures, LLPClassifier, load, save
    >>> from llpfast.datasets import simulate_population
    >>> people = simulate_population()
    >>> model = make_pipeline(AutoFeatures(), LLPClassifier()).fit(people.posts, people.bags)
    >>> save(model, "pets.llp")
    >>> load("pets.llp").predict(["Walkies with the beagle"]).tolist()
    ['dog']
    """
    arrays: list[np.ndarray] = []
    if not hasattr(model, "get_params"):
        raise TypeError(f"save(model, path) takes a fitted estimator first; got a {type(model).__name__}.")
    tree = encode(model, arrays)
    check_model(model)
    header = {"format_version": FORMAT_VERSION, "written_by": __version__, "metadata": dict(metadata or {})}
    texts = {_HEADER: json.dumps(header, indent=1), _MODEL: json.dumps(tree, separators=(",", ":"))}
    if personal := count_personal_terms(model):
        warnings.warn(
            f"With min_df=1, the file holds {personal:,} terms that only one training row has, and they may "
            "identify a person. Fit with TextFeatures' default min_df before you share it.",
            stacklevel=2,
        )
    with atomic_output(path, inputs) as partial, ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so that the same model gives the same bytes.
        for name, text in texts.items():
            archive.writestr(ZipInfo(name), text)
        for index, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        _check_size(archive, path, MAX_UNPACKED_BYTES)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : path-like

    Returns
    -------
    estimator or Pipeline
        It predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, comes from a newer llpfast or unpacks to over 2 GiB.
    """
    with _open(path) as (archive, _):
        # Each array is handed out once, or a small file could ask for any amount of memory.
        unread = {member.filename: member for member in archive.infolist()}
        tree = json.loads(_read(archive, unread.pop(_MODEL)))
        model = decode(tree, lambda index: _parse_array(_read(archive, unread.pop(f"{index}.npy"))))
        check_model(model)
    return model


def read_metadata(path: PathLike) -> dict[str, Any]:
    """Return the `metadata` that was given to `save`, without loading the model."""
    with _open(path) as (_, header):
        return dict(header["metadata"])


@contextmanager
def _open(path: PathLike) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    """Yield the archive and its header. Whatever goes wrong in the block is blamed on the file."""
    foreign = f"{path} is not an llpfast model file. Give a file that llpfast.save or `llpfast fit` wrote."
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(foreign)
        try:
            with ZipFile(file) as archive:
                if _HEADER not in archive.namelist():
                    raise ModelFileError(foreign)
                # Our files are not compressed. One that was zipped again may be, but not as a bomb is.
                plausible = 2**20 + 20 * os.fstat(file.fileno()).st_size
                _check_size(archive, path, min(MAX_UNPACKED_BYTES, plausible))
                header = json.loads(_read(archive, archive.getinfo(_HEADER)))
                if header["format_version"] > FORMAT_VERSION:
                    raise ModelFileError(
                        f"{path} comes from a newer llpfast: it has format version {header['format_version']}, "
                        f"and llpfast {__version__} reads up to version {FORMAT_VERSION}. Upgrade llpfast."
                    )
                yield archive, header
        except (ModelFileError, MemoryError):
            raise
        except Exception as error:  # zipfile, json, NumPy and the estimators each fail in many ways
            raise ModelFileError(
                f"{path} is truncated or damaged ({type(error).__name__}: {error!s:.200}). "
                "Copy the file again, or save the model again."
            ) from error


def _check_size(archive: ZipFile, path: PathLike, limit: int) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise ModelFileError(
            f"{path} unpacks to {size:,} bytes, over its limit of {limit:,} (2 GiB, and 20 times the file's "
            "size). Save a model with fewer terms or classes, and do not compress it."
        )


def _read(archive: ZipFile, member: ZipInfo) -> bytes:
    # zipfile unpacks no more than it is asked for, but only for these two methods and a stated size.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed in an unknown way")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _parse_array(content: bytes) -> np.ndarray:
    """Read .npy bytes. NumPy's own reader would allocate whatever the header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError(f"it holds an array of type {dtype}, which is not allowed")
    flat = np.frombuffer(content, dtype, offset=stream.tell()).astype(dtype.newbyteorder("="))
    if math.prod(max(length, 1) for length in shape) > max(flat.size, 2**16):
        raise ValueError(f"an array of shape {shape} has {flat.size} values")
    if dtype.kind == "U" and flat.view(np.uint32).max(initial=0) > 0x10FFFF:
        raise ValueError("an array of strings is not Unicode")
    return flat.reshape(shape, order="F" if fortran_order else "C")
