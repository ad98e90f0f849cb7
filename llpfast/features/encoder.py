"""Sentence embeddings from sentence-transformers, each computed once."""

import hashlib
import os
import sqlite3
import threading
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llpfast.core.progress import track
from llpfast.features.embeddings import Vectors, check_width

BATCH = 256  # texts between two writes to the cache
MAX_CHARACTERS = 20_000  # of a post; encoders read fewer


class Encoder:
    """A model, loaded when first needed, and its embeddings, kept in memory or in the folder `cache`.

    Attributes
    ----------
    fingerprint : str or None
        SHA-256 of the weights. Once it is set, other weights are refused.
    download : bool
        Whether a model that is not on this machine may be fetched.
    """

    def __init__(self, name: str, cache: str | None, fingerprint: str | None = None, download: bool = False) -> None:
        self.name, self.cache, self.fingerprint, self.download = name, cache, fingerprint, download
        self._model: Any = None
        self._memory: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.name, self.cache, self.fingerprint, self.download)

    @property
    def is_unverified(self) -> bool:
        """Whether it insists on weights that it has not found yet."""
        return self.fingerprint is not None and self._model is None

    def model(self) -> Any:
        with self._lock:
            if self._model is None:
                model = self._load()
                found = hashlib.sha256()
                for weights in model.parameters():
                    found.update(weights.detach().float().cpu().contiguous().numpy())
                if self.fingerprint not in (None, found.hexdigest()):
                    raise ValueError(
                        f"The weights of {self.name!r} are not those that this model was trained with. "
                        "Set `encoder` to a folder with the original ones, or fit again."
                    )
                self._model, self.fingerprint = model, found.hexdigest()
            return self._model

    def identify(self) -> str | None:
        self.model()
        return self.fingerprint

    def _load(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging
        except ImportError as error:
            raise ImportError("An encoder needs sentence-transformers: pip install 'llpfast[embed]'.") from error
        had_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            return SentenceTransformer(self.name, trust_remote_code=False, local_files_only=not self.download)
        except OSError as error:
            advice = (
                "Give the name of a sentence-transformers model, or its folder."
                if self.download
                else f"A saved model downloads nothing. If you trust the name, fetch it once with "
                f"sentence_transformers.SentenceTransformer({self.name!r}), or set `encoder` to its folder."
            )
            raise ValueError(f"Cannot load the encoder {self.name!r}. {advice} ({error!s:.200})") from error
        finally:
            if had_bars:
                logging.enable_progress_bar()

    def _connect(self) -> Any:
        if self.cache is None:
            # A nameless database, which moves to disk as it grows.
            self._memory = self._memory or sqlite3.connect("", check_same_thread=False)
            return nullcontext(self._memory)
        Path(self.cache).mkdir(mode=0o700, parents=True, exist_ok=True)
        path = Path(self.cache, f"_llpfast_embeddings_{self.fingerprint!s:.16}.sqlite")
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))  # embeddings give their texts away
        return closing(sqlite3.connect(path, timeout=600))

    def embed(self, texts: list[str]) -> np.ndarray:
        """Unit vectors of distinct texts, rounded to float16 as the cache keeps them."""
        model = self.model()
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with self._lock, self._connect() as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            found = [cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone() for key in keys]
            # Texts of one length need no padding.
            new = sorted((i for i, row in enumerate(found) if row is None), key=lambda i: len(texts[i]))
            for start in track(range(0, len(new), BATCH), "Embedding"):
                batch = new[start : start + BATCH]
                vectors = model.encode([texts[i] for i in batch], normalize_embeddings=True, show_progress_bar=False)
                check_width(vectors.shape[1], f"The encoder {self.name!r}")
                for i, vector in zip(batch, vectors.astype("<f2"), strict=True):
                    found[i] = (vector.tobytes(),)
                with cache:
                    cache.executemany("REPLACE INTO vectors VALUES (?, ?)", [(keys[i], *found[i]) for i in batch])
        return np.frombuffer(b"".join(row[0] for row in found), "<f2").reshape(len(texts), -1).astype(np.float32)

    def pool(self, posts: pa.Array, row_starts: np.ndarray) -> Vectors:
        """The mean embedding of each row's posts, leaving out the blank ones."""
        posts = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(posts, 0, MAX_CHARACTERS))
        filled = pc.not_equal(posts, "").to_numpy(zero_copy_only=False)
        sizes = np.diff(np.concatenate([[0], np.cumsum(filled)])[row_starts])
        present, distinct = sizes > 0, posts.filter(filled).dictionary_encode()
        if not present.any():
            return present, np.zeros((0, 0), np.float32)
        sizes = sizes[present]
        shares = np.repeat(1 / sizes, sizes).astype(np.float32)
        means = sparse.csr_array((shares, distinct.indices.to_numpy(), np.concatenate([[0], np.cumsum(sizes)])))
        return present, means @ self.embed(distinct.dictionary.to_pylist())
