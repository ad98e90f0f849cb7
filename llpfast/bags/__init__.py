"""Groups of rows with known class proportions: the target that estimators are fitted to."""

from llpfast.bags.bags import Bags, as_bags
from llpfast.bags.keys import JoinReport, JoinWarning
from llpfast.bags.scoring import score_bags
from llpfast.bags.splitters import BagKFold, WithinBagKFold, assign_folds

__all__ = [
    "BagKFold",
    "Bags",
    "JoinReport",
    "JoinWarning",
    "WithinBagKFold",
    "as_bags",
    "assign_folds",
    "score_bags",
]
