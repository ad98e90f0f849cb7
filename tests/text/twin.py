"""The tokeniser's rules as one regular expression, and n-grams by brute force."""

import re
import unicodedata

import numpy as np

from llpfast.text.characters import Kind, character_kinds


def one_of(*kinds):
    edges = np.flatnonzero(np.diff(np.isin(character_kinds(), kinds), prepend=False, append=False))
    return "[" + "".join(rf"\U{first:08x}-\U{stop - 1:08x}" for first, stop in edges.reshape(-1, 2)) + "]"


KEYCAP = "[0-9#*]\ufe0f?\u20e3"
LETTER, UNSPACED, EMOJI, INVISIBLE = map(one_of, (Kind.LETTER, Kind.UNSPACED, Kind.EMOJI, Kind.INVISIBLE))
IN_WORD = one_of(Kind.LETTER, Kind.MARK)


def run_of(*kinds):
    return f"(?:(?!{KEYCAP}){one_of(*kinds, Kind.MARK, Kind.INVISIBLE)})*+"


TOKEN = re.compile(
    f"""
      (?P<keycap>{KEYCAP})
    | (?>(?ai:https?://(?:www[.])?|www[.])) (?={LETTER}) (?P<site>(?:{IN_WORD}|[.-](?={LETTER}))+)
      (?:(?=[/:?#])(?:{IN_WORD}|[!#-;=?-~])*)?
    | (?P<word>{LETTER}{run_of(Kind.LETTER)}) (?P<t>{one_of(Kind.APOSTROPHE)}[tT](?!{IN_WORD}))?
      {one_of(Kind.AT)}?
    | (?P<letter>{UNSPACED}{run_of()})
    | (?P<emoji>{EMOJI}(?:{one_of(Kind.EMOJI_TAG)}|[\U0001f3fb-\U0001f3ff]|\u200d{EMOJI}|{INVISIBLE})*)
    | (?P<flag>{one_of(Kind.FLAG_HALF)}{{1,2}})
    | {one_of(Kind.HASH)} (?!{KEYCAP}) (?P<hashtag>(?:{LETTER}|{UNSPACED}){run_of(Kind.LETTER, Kind.UNSPACED)})
    | {one_of(Kind.AT)} (?!{KEYCAP})
      (?P<mention>{LETTER}{run_of(Kind.LETTER)}|{UNSPACED}{run_of(Kind.LETTER, Kind.UNSPACED)})
    """,
    re.VERBOSE,
)
PREFIXES = {"site": "http://", "hashtag": "#", "mention": "@"}
DROPPED = re.compile(f"(?!\u200d{EMOJI}){INVISIBLE}")


def twin_tokens(text):
    tokens = []
    for match in TOKEN.finditer(text):
        kind = "word" if match["word"] else match.lastgroup
        token = PREFIXES.get(kind, "") + DROPPED.sub("", match[kind]) + ("'t" if match["t"] else "")
        if kind != "emoji":
            token = token.replace("\u200d", "")
        token = cut(token)
        if kind != "emoji":
            token = unicodedata.normalize("NFKC", token).casefold().replace("i\u0307", "i")
            token = unicodedata.normalize("NFKC", token)
        tokens.append(token)
    return tokens


def cut(token):
    """The characters that start in the first 256 bytes."""
    while len(token[:-1].encode()) >= 256:
        token = token[:-1]
    return token


def twin_terms(posts, shortest, longest):
    """Every use of an n-gram in a list of posts."""
    return [
        " ".join(tokens[start : start + n])
        for tokens in map(twin_tokens, posts)
        for n in range(shortest, longest + 1)
        for start in range(len(tokens) - n + 1)
    ]
