import numpy as np
import pandas as pd

from llpfast import AutoFeatures
from llpfast.core.groups import groups_of
from llpfast.distributed import distribute


def test_a_cluster_learns_the_same_columns(client, people):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"posts": people.posts, "age": rng.uniform(18, 90, 600), "job": rng.choice(["a", "b"], 600)})
    expected, rows = AutoFeatures().fit_transform(table), distribute(client, table, AutoFeatures())
    assert groups_of(rows) == expected.groups
    np.testing.assert_allclose(rows.features.transform(table).toarray(), expected.toarray(), atol=1e-5)
