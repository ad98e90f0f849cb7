"""Users' lists of phrases to mask and to keep."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast._tokenizer import Words
from llpfast.text.counts import TermCounts, in_column_order
from llpfast.text.ngrams import ACCOUNT_PREFIX
from llpfast.text.phrases import Phrases, read_phrases
from llpfast.text.posts import read_posts
from llpfast.text.tokens import Tokens, read_tokens

_PREFIX = "digest:"
_HIDDEN = re.compile(_PREFIX + "([0-9a-f]{16})+")


def check_word_list(name: str, entries: Collection[str] | None) -> None:
    # An iterator would be empty by the second call, and a data frame would give its column names.
    if entries is not None and (
        isinstance(entries, str | bytes) or not isinstance(entries, Collection) or hasattr(entries, "columns")
    ):
        raise TypeError(f"{name} must be a list of words or phrases, such as ['ohio']; got {entries!r:.80}.")


def _mask_digests(mask: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """The phrases that a mask blanks, as (the digests of their words, each phrase's first)."""
    hidden = [entry for entry in mask if isinstance(entry, str) and _HIDDEN.fullmatch(entry)]
    entries = [entry for entry in mask if not (isinstance(entry, str) and _HIDDEN.fullmatch(entry))]
    terms = spell(entries)
    single = terms.filter(pc.invert(pc.match_substring(terms, " ")))
    names = [entry.removeprefix(ACCOUNT_PREFIX) for entry in entries if isinstance(entry, str)]
    accounts = read_tokens(read_posts(pa.nulls(len(names))), read_posts(names), n_threads=1).to_arrow()
    accounts = accounts.filter(pc.equal(pc.list_value_length(accounts), 1)).flatten()
    tags = [pc.utf8_replace_slice(single, 0, 0, sign) for sign in "#@"]
    words = Words()
    ids, starts = words.add_terms(read_posts(pa.concat_arrays([terms, *tags, accounts])))
    given = [bytes.fromhex(entry.removeprefix(_PREFIX)) for entry in hidden]
    ends = starts[-1] + np.cumsum([len(own) // 8 for own in given], dtype=np.int64)
    return np.concatenate([words.digests()[ids], np.frombuffer(b"".join(given), ">u8")]), np.append(starts, ends)


def hide_mask(mask: Collection[str] | None) -> list[str] | None:
    """A mask that blanks the same phrases, but gives each word as a digest."""
    if mask is None:
        return None
    digests, starts = _mask_digests(mask)
    return sorted({_PREFIX + digests[a:b].astype(">u8").tobytes().hex() for a, b in pairwise(starts) if b > a})


def apply_mask(tokens: Tokens, mask: Collection[str] | None) -> Tokens:
    """Replace each use of a masked entry by a break, so that no n-gram holds it or joins its neighbours."""
    if mask is None or len(mask) == 0:
        return tokens
    digests, starts = _mask_digests(mask)
    ids = pc.index_in(digests, pa.array(tokens.words.digests())).fill_null(0).to_numpy()
    occurs = np.diff(np.append(0, np.cumsum(ids == 0))[starts]) == 0
    lengths = np.diff(starts)
    if not lengths[occurs].any():
        return tokens
    return Phrases(tokens.words, ids[occurs.repeat(lengths)], np.append(0, np.cumsum(lengths[occurs]))).blank(tokens)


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
