"""Users' tables, model files and the on-disk feature store; and the jobs behind the command line."""

from llpfast.io.births import Births
from llpfast.io.joining import Inputs, Joined, check
from llpfast.io.posts import Posts, read_posts, stream_posts
from llpfast.io.proportions import Proportions, read_proportions
from llpfast.io.reader import InputWarning, Reader
from llpfast.io.scoring import Predicted, predict, share
from llpfast.io.sources import FirstNames, Follows, Groups, Places, Source, Terms
from llpfast.io.training import Fitted, fit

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
    "Terms",
    "check",
    "fit",
    "predict",
    "read_posts",
    "read_proportions",
    "share",
    "stream_posts",
]
