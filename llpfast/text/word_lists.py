"""Users' lists of phrases to mask and to keep."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.text.counts import TermCounts, in_column_order
from llpfast.text.ngrams import ACCOUNT_PREFIX
from llpfast.text.phrases import Phrases, read_phrases
from llpfast.text.posts import read_posts
from llpfast.text.tokens import Tokens, read_tokens


def check_word_list(name: str, entries: Collection[str] | None) -> None:
    # An iterator would be empty by the second call, and a data frame would give its column names.
    if entries is not None and (
        isinstance(entries, str | bytes) or not isinstance(entries, Collection) or hasattr(entries, "columns")
    ):
        raise TypeError(f"{name} must be a list of words or phrases, such as ['ohio']; got {entries!r:.80}.")


def apply_mask(tokens: Tokens, mask: Collection[str] | None, accounts: bool = False) -> Tokens:
    """Replace each use of a masked entry by a break, so that no n-gram holds it or joins its neighbours."""
    if mask is None or len(mask) == 0:
        return tokens
    entries = list(mask)
    terms = spell(entries)
    words = terms.filter(pc.invert(pc.match_substring(terms, " ")))
    tags = [pc.utf8_replace_slice(words, 0, 0, sign) for sign in "#@"]
    tokens = Phrases.from_terms(pa.concat_arrays([terms, *tags])).blank(tokens)
    if accounts:
        names = [entry.removeprefix(ACCOUNT_PREFIX) for entry in entries if isinstance(entry, str)]
        named = read_tokens(read_posts(pa.nulls(len(names))), read_posts(names), n_threads=1)
        tokens = Phrases.from_tokens(named).blank(tokens)
    return tokens


def masked_posts(rows: Any, mask: Collection[str] | None) -> tuple[pa.Array, np.ndarray]:
    """Every post as text, without its masked words, and the first post of each row."""
    posts = read_posts(rows)
    texts = pa.array(posts.texts(), pa.large_string())
    if mask is None or len(mask) == 0:
        return texts, posts.row_starts
    # No token spans white space, so the tokens of a post are those of its pieces, in order.
    pieces = pc.utf8_split_whitespace(texts)
    whole = read_tokens(read_posts(texts))
    hidden = (apply_mask(whole, mask).ids == 0)[whole.ids != 0]
    _, starts = read_tokens(read_posts(pieces.flatten())).without_breaks()
    touched = np.diff(np.concatenate([[0], np.cumsum(hidden)])[starts]) > 0
    # Of a piece with a masked word, the other words stay: in a script without spaces it is a whole sentence.
    left = whole.words.to_arrow().take(whole.ids[whole.ids != 0][~hidden])
    rests = pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(~hidden)])[starts], left)
    space = pa.scalar(" ", pa.large_string())
    kept = pc.if_else(touched, pc.binary_join(rests, space), pieces.flatten())
    joined = pc.binary_join(pa.LargeListArray.from_arrays(pieces.offsets.cast(pa.int64()), kept), space)
    return pc.replace_substring_regex(joined, " +", " "), posts.row_starts


def spell(phrases: Iterable[str]) -> pa.Array:
    """Each phrase as a term: its tokens joined by spaces, or "" if it has none."""
    return pc.binary_join(read_phrases(phrases).to_arrow(), pa.scalar(" ", pa.large_string()))


def as_terms(phrases: Collection[str] | None) -> pa.Array:
    """The distinct terms that `phrases` spell."""
    terms = spell([] if phrases is None else list(phrases))
    return terms.filter(pc.not_equal(terms, "")).unique()


def count_also(counts: TermCounts, terms: pa.Array, tokens: Tokens) -> TermCounts:
    """Add `terms` to the counts of `tokens`, however rare or long they are."""
    terms = terms.filter(pc.invert(pc.is_in(terms, counts.table["term"])))
    found = Phrases.from_terms(terms).search(tokens)
    added = pa.table([terms, np.bincount(found.indices, minlength=len(terms))], schema=counts.table.schema)
    return TermCounts(in_column_order(pa.concat_tables([counts.table, added])), counts.n_documents)
