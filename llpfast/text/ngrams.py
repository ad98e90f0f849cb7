"""Count the rows that use each n-gram."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast._ngrams import count_extensions, count_words, renumber
from llpfast.text.counts import TermCounts
from llpfast.text.phrases import Phrases
from llpfast.text.tokens import Tokens

ACCOUNT_PREFIX = "follows:@"


def count_ngrams(tokens: Tokens, ngram_range: tuple[int, int], min_rows: int) -> TermCounts:
    """The n-grams and accounts in at least `min_rows` rows, shortest first and then alphabetically.

    A frequent n-gram is a frequent (n-1)-gram and a frequent word, so each length extends the one before.
    """
    shortest, longest = ngram_range
    counts = count_words(tokens.ids, tokens.row_starts, len(tokens.words), tokens.cuts)
    kept = np.flatnonzero(counts[1:] >= min_rows) + 1
    spellings = tokens.words.to_arrow()
    kept = kept[pc.sort_indices(spellings.take(kept)).to_numpy()]
    words = terms = spellings.take(kept)
    wanted = pc.starts_with(words, ACCOUNT_PREFIX) if shortest > 1 else pa.repeat(True, len(words))
    levels = [pa.table({"term": words, "count": counts[kept]}).filter(wanted)]
    if longest > 1:
        ranks = np.zeros(len(tokens.words), np.int32)
        ranks[kept] = np.arange(1, len(kept) + 1)
        prefixes = ids = renumber(tokens.ids, ranks, tokens.n_threads)
    for n in range(2, longest + 1):
        if n > 2:
            prefixes = Phrases.from_terms(terms).longest_ending(tokens)
        pairs, counts = count_extensions(
            prefixes, len(terms) + 1, ids, len(words) + 1, tokens.row_starts, min_rows, tokens.cuts
        )
        order = np.argsort(pairs)
        pairs = pairs[order]
        terms = pc.binary_join_element_wise(
            terms.take((pairs >> 32) - 1), words.take((pairs & 0xFFFFFFFF) - 1), pa.scalar(" ", words.type)
        )
        if n >= shortest:
            levels.append(pa.table({"term": terms, "count": counts[order]}))
    return TermCounts(pa.concat_tables(levels), tokens.n_rows)
