import numpy as np
import pandas as pd
import pytest

from llpfast.bags import BagKFold, Bags, align_rows, check_row_order, follow_bags, keyword_bags

SHARES = {"a": 0.1, "b": 0.5, "c": 0.9}
KEYS = pd.Series(list("aabbcc"), index=[10, 11, 12, 13, 14, 15])
SHUFFLED = KEYS.iloc[[4, 0, 3, 5, 1, 2]]


def keys_of(bags):
    return bags.names[bags.membership.indices].tolist()


@pytest.mark.parametrize("build", [Bags.from_groups, keyword_bags, lambda keys, p: follow_bags(keys.map(list), p)])
def test_bags_follow_the_order_of_the_rows(build):
    bags = build(KEYS, SHARES)
    aligned = align_rows(bags, SHUFFLED.to_frame())
    assert keys_of(aligned) == SHUFFLED.tolist()
    assert aligned.is_whole.all() and aligned.joins == bags.joins
    assert keys_of(align_rows(bags[[5, 0, 2]].select([0, 1, 2]), KEYS.loc[[10, 12, 15]])) == ["a", "b", "c"]


def test_labels_and_sources_are_aligned_too():
    labels = align_rows(KEYS, SHUFFLED)
    assert labels.classes[(labels.membership @ labels.proportions).argmax(axis=1)].tolist() == SHUFFLED.tolist()
    both = Bags.concat([Bags.from_groups(KEYS, SHARES), Bags.from_groups(SHUFFLED, SHARES)])
    assert keys_of(both) == np.repeat(KEYS, 2).tolist()


@pytest.mark.parametrize("X", [KEYS, SHUFFLED.to_numpy(), SHUFFLED.reset_index(drop=True), SHUFFLED.to_list()])
def test_other_rows_are_paired_by_position(X):
    bags = Bags.from_groups(KEYS, SHARES)
    assert align_rows(bags, X) is bags


@pytest.mark.parametrize("index", [range(6), [1, 1, 2, 2, 3, 3]])
def test_an_index_that_may_not_identify_rows_is_refused(index):
    keys = KEYS.set_axis(index)
    with pytest.raises(ValueError, match="two orders"):
        align_rows(Bags.from_groups(keys, SHARES), keys.iloc[::-1])


def test_steps_that_cannot_reorder_refuse_with_advice_that_works():
    bags = Bags.from_groups(KEYS, SHARES)
    with pytest.raises(ValueError, match=r"X.loc\[keys.index\]"):
        check_row_order(bags, SHUFFLED)
    with pytest.raises(ValueError, match="two orders"):
        next(BagKFold(2).split(SHUFFLED, bags))
    assert len(list(BagKFold(2).split(SHUFFLED.loc[KEYS.index], bags))) == 2
