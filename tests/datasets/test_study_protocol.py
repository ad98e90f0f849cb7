import numpy as np

from bench.study import protocol, tables
from bench.study.experiments import CLEAN, Experiment
from llpfast.core.matrix import prepare_matrix
from llpfast.datasets import random_bags


def test_the_study_tunes_every_model_on_a_separable_task():
    y = np.arange(200) % 2
    X = np.eye(2)[y]
    experiment = Experiment(
        "toy", X, prepare_matrix(X), y, [CLEAN], lambda _, seed: random_bags(y, 4, 20, random_state=seed)
    )
    results = protocol.run(experiment, ["LR", "LRB", "LRF", "LRC"], n_seeds=2)
    assert len(results) == 8
    assert "| toy |" + " 100.0 ± 0.0 |" * 4 in tables.enhancement_table(results)
