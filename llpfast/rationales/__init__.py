"""Learn from the words and phrases that annotators give as their reasons."""

from llpfast.rationales.classifier import RationaleClassifier, RationaleWarning
from llpfast.rationales.posts import filter_posts
from llpfast.rationales.schemes import augment
from llpfast.rationales.table import Rationales

__all__ = ["RationaleClassifier", "RationaleWarning", "Rationales", "augment", "filter_posts"]
