"""Groups of rows with known class proportions: the target that estimators are fitted to."""

from llpfast.bags.bags import Bags, align_rows, as_bags
from llpfast.bags.births import age_shares, read_ssa_names, sex_shares
from llpfast.bags.classes import match_classes
from llpfast.bags.interests import follow_bags, keyword_bags, shares_from_lists
from llpfast.bags.keys import JoinReport, JoinWarning
from llpfast.bags.names import first_names, name_bags
from llpfast.bags.order import check_row_order
from llpfast.bags.places import nearest_centers, place_bags
from llpfast.bags.scoring import score_bags
from llpfast.bags.splitters import BagKFold, WithinBagKFold, assign_folds

__all__ = [
    "BagKFold",
    "Bags",
    "JoinReport",
    "JoinWarning",
    "WithinBagKFold",
    "age_shares",
    "align_rows",
    "as_bags",
    "assign_folds",
    "check_row_order",
    "first_names",
    "follow_bags",
    "keyword_bags",
    "match_classes",
    "name_bags",
    "nearest_centers",
    "place_bags",
    "read_ssa_names",
    "score_bags",
    "sex_shares",
    "shares_from_lists",
]
