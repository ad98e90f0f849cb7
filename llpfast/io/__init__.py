"""Users' tables, model files and the on-disk feature store; and the jobs behind the command line."""

from llpfast.io.jobs.answers import evaluate, share
from llpfast.io.jobs.joining import Inputs, Joined, check
from llpfast.io.jobs.scoring import Predicted, predict
from llpfast.io.jobs.sources import FirstNames, Follows, Groups, Places, Source, Terms
from llpfast.io.jobs.tabulated import Tabulated
from llpfast.io.jobs.training import Fitted, fit
from llpfast.io.tables.births import Births
from llpfast.io.tables.posts import Posts, read_posts, stream_posts
from llpfast.io.tables.proportions import Proportions, read_proportions
from llpfast.io.tables.reader import InputWarning, Reader

__all__ = [
    "Births",
    "FirstNames",
    "Fitted",
    "Follows",
    "Groups",
    "InputWarning",
    "Inputs",
    "Joined",
    "Places",
    "Posts",
    "Predicted",
    "Proportions",
    "Reader",
    "Source",
    "Tabulated",
    "Terms",
    "check",
    "evaluate",
    "fit",
    "predict",
    "read_posts",
    "read_proportions",
    "share",
    "stream_posts",
]
