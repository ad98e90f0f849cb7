"""Bags of the people who share a first name."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.bags.bags import Bags
from llpfast.bags.checks import check_class_shares, rekeyed
from llpfast.bags.keys import as_text, casefold
from llpfast.bags.order import index_of
from llpfast.core.threads import map_ranges, resolve_threads

TITLES = (
    "mr|mrs|ms|mx|miss|sir|dame|dr|dra|doctor|prof|professor|rev|reverend|pastor|fr|father|rabbi|imam|coach|"
    "hon|judge|sen|senator|rep|representative|congressman|congresswoman|gov|governor|mayor|"
    "capt|captain|sgt|lt|col|sr|sra|srta|mme|mlle"
)
# Vowel signs, as in Devanagari, are marks and not letters.
WORD = r"\pL[\pL\p{Mn}\p{Mc}]*"
FIRST_WORD = rf"^\PL*(?P<title>(?:(?:{TITLES})(?:\PL+|$))*)(?P<name>(?:{WORD})?)(?P<next>\PL+\pL)?"
SURNAME_FIRST = rf"^\PL*(?:(?:de|del|la|le|van|von|der|den|di|da|st)\.? )*{WORD},\s*((?:{WORD}\.?\s*){{1,3}})$"
SUFFIX = r",\s*(?:jr|sr|ii|iii|iv|ph\.?d|m\.?d|esq|rn|mba|cpa|dds|jd|mph|msc?|the|an?)\b"
# Accents, but not the vowel signs of South and South-East Asia, nor the voicing marks of kana.
ACCENTS = r"[^\P{Mn}\x{0900}-\x{109F}\x{3099}\x{309A}]"
# Letters that Unicode does not split into a base and an accent.
PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
MAX_RESCALINGS = 1000


def first_names(display_names: Any) -> pd.Series:
    """Take the first name from each display name, in lower case and without accents.

    Emoji, decoration and titles are skipped; "Thomas, Mary" gives mary, and "Julie-Anne" julieanne.
    The result is missing where there is only an initial, or one
    word after a title, which is usually a surname ("Mr. James").

    Parameters
    ----------
    display_names : sequence of str of shape (n_rows,)

    Returns
    -------
    Series of shape (n_rows,)
    """
    text = as_text(display_names, "names")
    n_threads = resolve_threads(work=20 * len(text))
    parts = map_ranges(lambda start, stop: _first_names(text[start:stop]), len(text), n_threads, n_threads)
    return pd.concat(parts, ignore_index=True)


def _first_names(display_names: pa.Array) -> pd.Series:
    text = _fold(display_names)
    text = pc.if_else(
        pc.match_substring_regex(text, SUFFIX), text, pc.replace_substring_regex(text, SURNAME_FIRST, r"\1")
    )
    parts = pc.extract_regex(text, FIRST_WORD)
    title, name, following = (pc.struct_field(parts, field) for field in ("title", "name", "next"))
    surname = pc.and_(pc.not_equal(title, ""), pc.equal(following, ""))
    unusable = pc.or_(surname, pc.less(pc.utf8_length(name), 2))
    return pc.if_else(unusable, None, name).to_pandas()


def name_bags(
    display_names: Any, proportions: Any, *, class_shares: Any = None, source: str = "names", **options: Any
) -> Bags:
    """Make a bag of the people who share each first name (Ardehaly and Culotta, section 4.3.2).

    Parameters
    ----------
    display_names : sequence of str of shape (n_rows,)
        Read by `first_names`.
    proportions : DataFrame, Series or dict
        By first name, as `age_shares` and `sex_shares` return them. Case and accents do not count.
    class_shares : dict, optional
        Each class's share among these people, if it differs from the population's. Every name's odds are
        multiplied by the same factors to meet it.
    source, **options
        As for `Bags.from_pairs`. Rare names add up to much of the signal: keep `min_size` low.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> from llpfast.bags import name_bags
    >>> name_bags(["Ella B", "Dr. José García", "ELLA"], {"Ella": 0.56, "Jose": 0.22}).sizes.tolist()
    [2, 1]
    """
    options = rekeyed(lambda names: _fold(as_text(names, "names")).to_pandas(), proportions=proportions, **options)
    options.setdefault("row_index", index_of(display_names))
    bags = Bags.from_groups(first_names(display_names), source=source, **options)
    return bags if class_shares is None else _rescaled(bags, class_shares)


def _fold(names: pa.Array) -> pa.Array:
    # Normalising would turn the trade mark sign into letters.
    text = pc.replace_substring(names, "™", " ")
    text = casefold(text)
    text = pc.replace_substring_regex(text, rf"{ACCENTS}|['’ʼ]", "")
    text = pc.replace_substring_regex(text, r"(\pL)[-‐](\pL)", r"\1\2")  # the SSA counts Julie-Anne as Julieanne
    for letter, plain in PLAIN_LETTERS.items():
        text = pc.replace_substring(text, letter, plain)
    return text


def _rescaled(bags: Bags, class_shares: Any) -> Bags:
    """Apply Bayes' rule for people who were selected by class, by iterative proportional fitting."""
    target = check_class_shares(class_shares, bags.classes)
    shares, tiny = bags.proportions, np.finfo(float).eps
    for _ in range(MAX_RESCALINGS):
        current = np.average(shares, axis=0, weights=bags.sizes)
        if np.abs(current - target).max() < 1e-6:
            return bags.replace(proportions=shares)
        shares = shares * target / (current + tiny)
        shares /= shares.sum(axis=1, keepdims=True)
    raise ValueError(
        f"These names cannot make up `class_shares` of {target.tolist()}: too many belong to one class alone. "
        f"The nearest is {current.round(3).tolist()}."
    )
