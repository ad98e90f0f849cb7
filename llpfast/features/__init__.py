"""Any rows to one matrix, in groups of columns: words, characters, table columns and embeddings."""

from llpfast.features.auto import AutoFeatures

__all__ = ["AutoFeatures"]
