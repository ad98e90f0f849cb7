"""Read numbers as people write them: 1,234.5, 1.234,5, 1 234,5 and 52%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = pa.array(["", "-", "–", "—", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"], pa.large_string())
USUAL_GAPS = pa.concat_arrays([MISSING, pc.ascii_upper(MISSING)])
# Publishers' codes for a suppressed cell or no estimate: (S), [c], *****, .., :, N, <5, -666666666.
WITHHELD = (
    r"(?i)^(?:[(\[][a-z]{1,2}[)\]]|[*:x./…]+|[cdfnsuz]|n\.? ?[dp]\.?|[<≤] ?\d+|suppressed|unreliable"
    r"|-(?:[1-9]{9}|9{3,})(?:\.0*)?)$"
)
OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    groups = rf"[1-9]\d{{0,2}}(?:\{OTHER_MARK[mark]}\d{{2,3}})*\{OTHER_MARK[mark]}\d{{3}}"
    return rf"^[+-]?(?:{groups}(?:\{mark}\d*)?|(?:\d+(?:\{mark}\d*)?|\{mark}\d+)(?:e[+-]?\d+)?)$"


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


class Numerals:
    """A column of text, sorted by the decimal marks under which each cell is a number.

    Attributes
    ----------
    missing, invalid, ambiguous : ndarray of bool
        Cells that are blank or say so, that are no number, and that are two numbers, like 1.234.
    proves : dict of ndarray of bool
        For "." and ",", the cells that are numbers only if that is the decimal mark.
    """

    def __init__(self, cells: pa.Array) -> None:
        if _matches(cells, r"[^\d.,+-]").any():
            cells = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")))
            cells = pc.replace_substring(pc.replace_substring_regex(cells, r"(\d)\s*%$", r"\1"), "−", "-")
            grouped = _matches(cells, r"^[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?$")
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, "[ '’]", ""), cells)
        self.cells = cells
        self.missing = pc.is_in(cells, MISSING).to_numpy(zero_copy_only=False)
        point, comma = _matches(cells, _pattern(".")), _matches(cells, _pattern(","))
        self.invalid = ~(point | comma | self.missing)
        self.proves = {".": point & ~comma, ",": comma & ~point}
        self.ambiguous = point & comma & _matches(cells, "[.,]")
        # A bare 0 is a common filler among decimals, so it is no evidence.
        self._plain = point & comma & ~self.ambiguous & _matches(cells, "[1-9]")

    def proven_marks(self) -> set[str]:
        return {mark for mark, cells in self.proves.items() if cells.any()}

    def likely_mark(self, separator: str | None, counts: bool) -> str | None:
        """The decimal mark of a column whose marks all precede three digits; None if it is in doubt."""
        doubtful = self.cells.filter(self.ambiguous)
        written = [mark for mark in OTHER_MARK if _matches(doubtful, rf"\{mark}").any()]
        if len(written) != 1:
            return None
        mark = written[0]
        # Whoever writes the decimal 1.230 writes 987 as 987.000.
        if self._plain.any() and _matches(doubtful, "0$").any():
            return OTHER_MARK[mark]
        if mark == ("," if separator == ";" else "."):
            return None if self._plain.any() else mark
        return OTHER_MARK[mark] if counts or separator == "," else None

    def values(self, mark: str) -> np.ndarray:
        """The numbers, with NaN for missing and invalid cells. The others must be valid under `mark`."""
        cells = pc.replace_substring(self.cells, OTHER_MARK[mark], "")
        cells = pc.if_else(self.missing | self.invalid, "nan", pc.replace_substring(cells, mark, "."))
        return cells.cast(pa.float64()).to_numpy()
