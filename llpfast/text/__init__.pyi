from .counts import TermCounts as TermCounts
from .features import TextFeatures as TextFeatures
from .phrases import match_phrases as match_phrases
from .tokens import tokenize as tokenize
