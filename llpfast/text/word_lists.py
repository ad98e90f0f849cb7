"""Users' lists of phrases to mask and to keep."""

from collections.abc import Collection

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
    tokens = Phrases.from_tokens(read_phrases(entries)).blank(tokens)
    if accounts:
        names = [entry.removeprefix(ACCOUNT_PREFIX) for entry in entries if isinstance(entry, str)]
        named = read_tokens(read_posts(pa.nulls(len(names))), read_posts(names), n_threads=1)
        tokens = Phrases.from_tokens(named).blank(tokens)
    return tokens


def as_terms(phrases: Collection[str] | None) -> pa.Array:
    """The distinct terms that `phrases` spell."""
    tokens = read_phrases([] if phrases is None else list(phrases))
    ids, starts = tokens.without_breaks()
    words = pa.LargeListArray.from_arrays(starts, pa.array(tokens.words, pa.large_string()).take(ids))
    return pc.binary_join(words, pa.scalar(" ", pa.large_string())).filter(np.diff(starts) > 0).unique()


def count_also(counts: TermCounts, terms: pa.Array, tokens: Tokens) -> TermCounts:
    """Add `terms` to the counts of `tokens`, however rare or long they are."""
    terms = terms.filter(pc.invert(pc.is_in(terms, counts.table["term"])))
    found = Phrases.from_terms(terms).search(tokens)
    added = pa.table([terms, np.bincount(found.indices, minlength=len(terms))], schema=counts.table.schema)
    return TermCounts(in_column_order(pa.concat_tables([counts.table, added])), counts.n_documents)
