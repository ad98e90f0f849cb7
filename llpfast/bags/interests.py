"""Overlapping bags of the people who follow an account or use a keyword (Ardehaly and Culotta, 4.3.3)."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llpfast.bags.bags import Bags
from llpfast.bags.checks import as_table, rekeyed
from llpfast.bags.keys import as_series, examples
from llpfast.bags.order import index_of
from llpfast.text import match_phrases
from llpfast.text.word_lists import spell


def follow_bags(follows: Any, proportions: Any, *, source: str = "follows", **options: Any) -> Bags:
    """Make a bag of each account's followers. For a long table of follows, use `Bags.from_pairs`.

    Parameters
    ----------
    follows : sequence of shape (n_rows,)
        For each row, a list of the accounts that it follows. Case and a leading @ do not count.
    proportions, source, **options
        As for `Bags.from_pairs`, by account; `min_size` is one of the options.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> from llpfast.bags import follow_bags
    >>> follow_bags([["@GOP"], ["dccc", "gop"], []], {"gop": 0.9, "dccc": 0.1}, classes=["D", "R"]).sizes.tolist()
    [2, 1]
    """
    options.setdefault("row_index", index_of(follows))
    follows = as_series(follows, "follows").reset_index(drop=True)
    if isinstance(follows.dtype, pd.ArrowDtype) and pa.types.is_large_list(kind := follows.dtype.pyarrow_dtype):
        follows = follows.astype(pd.ArrowDtype(pa.list_(kind.value_type)))  # pandas 2 cannot explode large lists
    pairs = follows.explode()
    codes, accounts = pairs.factorize()
    merged, accounts = _without_at(accounts).factorize()
    keys = pd.Categorical.from_codes(np.append(merged, -1)[codes], accounts)
    options = rekeyed(_without_at, proportions=proportions, **options)
    return Bags.from_pairs(pairs.index, keys, n_rows=len(follows), source=source, **options)


def keyword_bags(texts: Any, proportions: Any, *, source: str = "keywords", **options: Any) -> Bags:
    """Make a bag of the rows that use each keyword, hashtag or phrase.

    Keywords are tokenised as the texts are, and match whole tokens. Those that match nothing are listed in
    a `JoinWarning` and in ``bags.joins[0].unused_keys``.

    Parameters
    ----------
    texts : sequence of shape (n_rows,)
        For each row, a text or a list of posts.
    proportions, source, **options
        As for `Bags.from_pairs`, by keyword; `min_size` is one of the options.

    Examples
    --------
    >>> from llpfast.bags import keyword_bags
    >>> keyword_bags(["Go #TCOT!", "tax cuts now", "syntax"], {"#tcot": 0.9, "tax cuts": 0.7}).sizes.tolist()
    [1, 1]
    """
    keywords = as_table(proportions).index
    phrases = keywords.fillna("").astype(str).tolist()
    tokens = pd.Index(spell(phrases).to_pandas())
    repeated = keywords[tokens.duplicated(keep=False) & (tokens != "")]
    if len(repeated):
        raise ValueError(f"Some keywords are the same once tokenised: {examples(repeated)}. Keep one of each.")
    matches = match_phrases(texts, phrases)
    rows, columns = matches.nonzero()
    if not len(rows):
        raise ValueError(f"No text has any of the keywords {examples(keywords)}. They match whole words only.")
    codes, distinct = keywords.factorize()
    keys = pd.Categorical.from_codes(codes[columns], distinct)
    options.setdefault("row_index", index_of(texts))
    return Bags.from_pairs(rows, keys, proportions, matches.shape[0], source=source, **options)


def shares_from_lists(lists: Mapping[Any, Iterable[str]], share: float = 0.9) -> pd.DataFrame:
    """Turn a list of accounts or keywords for each class into a table of proportions.

    Parameters
    ----------
    lists : dict
        Every class, with its list, which may be empty.
    share : float
        The proportion of the class that lists an entry; the other classes divide the rest evenly.
    """
    if len(lists) < 2 or any(isinstance(entries, str) for entries in lists.values()):
        raise ValueError(f"lists must give each of two or more classes a list, even if empty; got {lists}.")
    from sklearn.utils import check_scalar

    check_scalar(share, "share", Real, min_val=1 / len(lists), max_val=1, include_boundaries="right")
    owners = pd.Series([list(dict.fromkeys(entries)) for entries in lists.values()]).explode().dropna()
    contested = owners[owners.duplicated()].to_numpy()
    if len(contested):
        raise ValueError(f"Two classes both list {examples(contested)}. Keep each entry in one list.")
    own = np.eye(len(lists), dtype=bool)[owners.index]
    shares = np.where(own, share, (1 - share) / (len(lists) - 1))
    return pd.DataFrame(shares, index=owners.to_numpy(), columns=list(lists))


def _without_at(accounts: pd.Index) -> pd.Index:
    return accounts.astype("string").str.strip().str.removeprefix("@").str.lower()
