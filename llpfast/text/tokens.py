"""Rows of text as one stream of word numbers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from llpfast import _tokenizer
from llpfast.core.threads import resolve_threads
from llpfast.text.characters import character_kinds
from llpfast.text.posts import Posts, read_posts


@dataclass(frozen=True)
class Tokens:
    """Row r is ids[row_starts[r]:row_starts[r + 1]], as numbers of `words`.

    Word 0, the empty string, is a break that no n-gram or phrase crosses. One follows every post and
    every account, and one more ends the stream. Thread t works on rows cuts[t]:cuts[t + 1].
    """

    ids: np.ndarray
    row_starts: np.ndarray
    words: _tokenizer.Words
    addresses: np.ndarray  # where in `ids` the domain of each e-mail address starts
    cuts: np.ndarray
    unmasked: np.ndarray  # `ids` as they were read

    @property
    def n_rows(self) -> int:
        return len(self.row_starts) - 1

    @property
    def n_threads(self) -> int:
        return len(self.cuts) - 1

    def without_breaks(self) -> tuple[np.ndarray, np.ndarray]:
        """`ids` and `row_starts` of the words alone."""
        positions = np.flatnonzero(self.ids)
        return self.ids[positions], np.searchsorted(positions, self.row_starts)

    def to_arrow(self) -> pa.Array:
        """Each row as a list of its tokens."""
        ids, starts = self.without_breaks()
        return pa.LargeListArray.from_arrays(starts, self.words.to_arrow().take(ids))


def read_tokens(posts: Posts, accounts: Posts | None = None, n_threads: int | None = None) -> Tokens:
    work = posts.size_before_rows()
    if accounts is not None:
        work += accounts.size_before_rows()
    cuts = np.searchsorted(work, np.linspace(0, work[-1], resolve_threads(n_threads, work[-1]) + 1))
    cuts[-1] = len(work) - 1
    read = _tokenizer.read_tokens(posts, accounts, character_kinds(), cuts)
    return Tokens(*read, cuts, read[0])


def tokenize(text: str) -> list[str]:
    """Split one text into the tokens that `TextFeatures` and `match_phrases` see.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of str
        Words, hashtags, mentions, emoji and the sites of links, case-folded and in Unicode form NFKC.

    Examples
    --------
    >>> tokenize("¡Vamos @Ana! Don't miss #Elección2024 👍🏽 https://www.example.org/a?b=1")
    ['vamos', '@ana', "don't", 'miss', '#elección2024', '👍🏽', 'http://example.org']
    """
    if not isinstance(text, str):
        raise TypeError(f"tokenize takes one str, not a {type(text).__name__}. For many, use TextFeatures.")
    return read_tokens(read_posts([text]), n_threads=1).to_arrow()[0].as_py()
