"""Text to sparse matrices."""

from llpfast.text.counts import TermCounts
from llpfast.text.features import TextFeatures
from llpfast.text.phrases import match_phrases
from llpfast.text.tokens import tokenize

__all__ = ["TermCounts", "TextFeatures", "match_phrases", "tokenize"]
