"""The punctuation, emoticons and capitals that the tokeniser drops. The list is fixed, so it quotes no one."""

from functools import cache
from itertools import product
from string import ascii_uppercase

import numpy as np

from llpfast._tokenizer import find_marks
from llpfast.text.characters import character_kinds
from llpfast.text.posts import Posts

# Each mark's name, and its spellings of one character, or of two ASCII ones. Saved models rely on their order.
MARKS = {
    "!": "! ！ ¡",
    "?": "? ？ ¿ ؟",
    ".": ". 。 । ۔",
    ",": ", ， 、 ،",
    ":": ": ：",
    ";": "; ； ؛",
    "'": "'",
    "’": "’ ‘",
    '"': '"',
    "“": "“ ” „ « » 「 」",
    "-": "-",
    "—": "— – --",
    "(": "( （",
    ")": ") ）",
    "[]": "[ ] { } 【 】",
    "$": "$ € £ ¥ ₹",
    "~": "~ ～ 〜",
    "…": "…",
    **{
        sign: sign
        for sign in ["/", "\\", "*", "&", "%", "+", "=", "<", ">", "|", "^", "`", "!!", "??", "..", "**", "^^", "<3"]
    },
    "?!": "?! !?",
    ":)": ":) =) (: :]",
    ":(": ":( =( ):",
    ":D": ":D =D xD",
    ":P": ":P :p",
    ";)": ";)",
    "))": "))",
    "(two capitals)": " ".join(map("".join, product(ascii_uppercase, repeat=2))),
    "(a capital)": " ".join(ascii_uppercase),
    "(a digit)": " ".join("0123456789"),
}


@cache
def _bits() -> tuple[np.ndarray, np.ndarray]:
    """Bit 0 takes all that is no mark."""
    singles, pairs = np.zeros(0x10000, np.uint8), np.zeros((128, 128), np.uint8)
    for bit, spellings in enumerate(MARKS.values(), 1):
        for spelling in spellings.split():
            (singles if len(spelling) == 1 else pairs)[tuple(map(ord, spelling))] = bit
    return singles, np.uint64(1) << pairs | np.uint64(1) << singles[:128]


def read_marks(posts: Posts, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The marks that each row uses, as (their numbers, each row's first)."""
    found = find_marks(posts, character_kinds(), *_bits(), cuts) >> np.uint64(1)
    bits = np.unpackbits(found.astype("<u8", copy=False).view(np.uint8), bitorder="little").view(bool)
    starts = np.concatenate([[0], np.cumsum(np.bitwise_count(found), dtype=np.int64)])
    return (np.flatnonzero(bits) & 63).astype(np.int32), starts
