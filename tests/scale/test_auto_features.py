import numpy as np
import pandas as pd

from llpfast import AutoFeatures
from llpfast.core.groups import groups_of
from llpfast.distributed import distribute
from llpfast.features.encoder import Encoder
from llpfast.io.store import parts


def test_a_cluster_learns_the_same_columns(client, people):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"posts": people.posts, "age": rng.uniform(18, 90, 600), "job": rng.choice(["a", "b"], 600)})
    expected, rows = AutoFeatures().fit_transform(table), distribute(client, table, AutoFeatures())
    assert groups_of(rows) == expected.groups
    np.testing.assert_allclose(rows.features.transform(table).toarray(), expected.toarray(), atol=1e-5)


def test_parts_that_stay_in_memory_are_embedded_once(monkeypatch):
    embedded = []

    def embed(self, texts):
        embedded.extend(texts)
        return np.array([[len(text), 1] for text in texts], np.float32)

    monkeypatch.setattr(Encoder, "embed", embed)
    monkeypatch.setattr(Encoder, "identify", lambda self: "weights")
    texts = [f"cat {'a' * i}" for i in range(1, 200)]
    held = parts.remembering([texts[:50], [], texts[50:]], unfitted := AutoFeatures("an encoder"))
    features = parts.fit_features(unfitted, lambda merge, function, *args: merge([function(held, *args)]))
    [(X, lengths)] = parts.make_shards(held, features, 2**20)
    assert embedded == texts
    assert (features.groups[-1].name, lengths) == ("embedding", [50, 0, 149])
    assert (features.transform(texts) != X).nnz == 0
