"""Training and prediction on a Dask cluster. See docs/reference/scaling.md."""

from llpfast.distributed.cluster import connect
from llpfast.distributed.rows import ClusterRows, distribute

__all__ = ["ClusterRows", "connect", "distribute"]
