import numpy as np

from llpfast.text.tokens import Tokens

class Automaton:
    first_equal: np.ndarray
    def __init__(self, words: np.ndarray, starts: np.ndarray, n_words: int) -> None: ...
    def longest_ending(self, tokens: Tokens, renumbering: np.ndarray, cuts: np.ndarray) -> np.ndarray: ...
    def blank(self, tokens: Tokens, renumbering: np.ndarray, cuts: np.ndarray, lengths: np.ndarray) -> np.ndarray: ...
    def search(
        self,
        tokens: Tokens,
        renumbering: np.ndarray,
        cuts: np.ndarray,
        count: bool,
        scales: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
