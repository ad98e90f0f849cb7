"""Training beyond memory: the on-disk feature store, and checkpoints. See docs/reference/scaling.md."""

from llpfast.io.store.checkpoints import checkpoint
from llpfast.io.store.feature_store import FeatureStore, build_store
from llpfast.io.store.spool import spool_posts

__all__ = ["FeatureStore", "build_store", "checkpoint", "spool_posts"]
