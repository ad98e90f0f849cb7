"""The part that each Unicode character plays in a token."""

import sys
import unicodedata
from enum import IntEnum
from functools import cache

import numpy as np


class Kind(IntEnum):
    """Numbered as in src/token_rules.pxd."""

    SEPARATOR = 0
    LETTER = 1  # also digits and the underscore
    MARK = 2  # belongs to the character before it
    INVISIBLE = 3  # dropped without ending the token
    UNSPACED = 4  # a letter of a script that puts no spaces between words
    EMOJI = 5
    FLAG_HALF = 6
    EMOJI_TAG = 7
    HASH = 8
    AT = 9
    APOSTROPHE = 10


# Ranges of code points, in hexadecimal. Emoji include the blocks that Unicode reserves for new ones.
_UNSPACED_SCRIPTS = (
    "0E00-0EFF 1000-109F 1780-17FF 3005-3007 3040-30FF 31F0-31FF 3400-4DBF 4E00-9FFF F900-FAFF FF66-FF9D"
)
_FIXED = {
    Kind.LETTER: "5F",
    Kind.UNSPACED: "20000-3FFFF",
    Kind.MARK: "0E33 0EB3 FF9E-FF9F",
    Kind.INVISIBLE: "AD 034F 061C 0640 200C-200F 202A-202E 2060 2066-2069 FE00-FE0F FEFF E0100-E01EF",
    Kind.EMOJI: (
        "A9 AE 203C 2049 2122 2139 2194-2199 21A9-21AA 231A-231B 2328 23CF 23E9-23F3 23F8-23FA 24C2 "
        "25AA-25AB 25B6 25C0 25FB-25FE 2600-2767 2794-27BF 2934-2935 2B05-2B07 2B1B-2B1C 2B50 2B55 3030 303D "
        "3297 3299 1F000-1F0FF 1F170-1F171 1F17E-1F17F 1F18E 1F191-1F19A 1F200-1FAFF 1FC00-1FFFD"
    ),
    Kind.FLAG_HALF: "1F1E6-1F1FF",
    Kind.EMOJI_TAG: "E0020-E007F",
    Kind.HASH: "23 FF03",
    Kind.AT: "40 FF20",
    Kind.APOSTROPHE: "27 B4 02BC 2019 FF07",
}


def _slices(ranges: str) -> list[slice]:
    bounds = (text.split("-") for text in ranges.split())
    return [slice(int(ends[0], 16), int(ends[-1], 16) + 1) for ends in bounds]


@cache
def character_kinds() -> np.ndarray:
    """A `Kind` for every code point, from Python's Unicode database."""
    characters = list(map(chr, range(0x20000)))
    categories = np.frombuffer("".join(map(unicodedata.category, characters)).encode(), "S1")[::2]
    kinds = np.zeros(sys.maxunicode + 1, np.uint8)
    kinds[np.flatnonzero((categories == b"L") | (categories == b"N"))] = Kind.LETTER
    kinds[np.flatnonzero(categories == b"M")] = Kind.MARK
    # Fractions and some Arabic ligatures normalise to several words.
    for code in np.flatnonzero(kinds[:0x10000] == Kind.LETTER).tolist():
        plain = unicodedata.normalize("NFKC", characters[code])
        if " " in plain or (characters[code].isnumeric() and not plain.isalnum()):
            kinds[code] = Kind.SEPARATOR
    for block in _slices(_UNSPACED_SCRIPTS):
        kinds[block][kinds[block] == Kind.LETTER] = Kind.UNSPACED
    for kind, ranges in _FIXED.items():
        for block in _slices(ranges):
            kinds[block] = kind
    return kinds
