import numpy as np

from llpfast.text.posts import Posts

def read_tokens(
    posts: Posts, accounts: Posts | None, kinds: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]: ...
