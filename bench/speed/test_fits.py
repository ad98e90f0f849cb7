"""Whole fits under pytest-benchmark: `pytest bench/speed`. Each group sets llpfast beside its rivals."""

from functools import cache

import pytest

from bench.data import default_folder
from bench.speed.cases import cases
from bench.speed.contenders import RIVALS, fits

CASES = {case.name: cache(case.load) for case in cases(default_folder()) if case.name in ("IMDB", "tweets 400k")}


@pytest.mark.parametrize("contender", ["llpfast", *RIVALS])
@pytest.mark.parametrize("model", ["LR", "LRBF"])
@pytest.mark.parametrize("case", CASES)
def test_fit(benchmark, case, model, contender):
    calls = fits(model, *CASES[case]())
    benchmark.group = f"{case}, {model}"
    assert benchmark.pedantic(calls[contender], rounds=5, warmup_rounds=1) == pytest.approx(
        calls["llpfast"](), rel=0.05
    )
