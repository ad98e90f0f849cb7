"""The text of posts as platforms export them: as HTML, with entities, or cut short."""

import html

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llpfast.io.tables.table import TEXT, Table

HTML = r"(?i)</(?:p|a|span|div|b|i|em|strong|li|blockquote|code|pre|h\d)>|<br\s*/?>|<p>"
BLOCK = r"(?i)(</?(?:p|br|div|li|blockquote|pre|tr|td|h\d)\b)"
ENTITY = r"&(?:[a-zA-Z]+|#\d+|#[xX][0-9a-fA-F]+);"


def longer_fields(text: str) -> list[str]:
    """Where Twitter puts the whole of a post whose `text` field is cut short."""
    parent, dot, name = text.rpartition(".")
    fields = [f"{parent}{dot}{own}" for own in ("extended_tweet.full_text", "note_tweet.text")]
    retweeted = [f"{parent}{dot}retweeted_status.{own}" for own in ("extended_tweet.full_text", name)]
    return {"text": fields + retweeted, "full_text": retweeted[1:]}.get(name, [])


def whole_text(table: Table, column: str) -> tuple[pa.Array, int]:
    """A column of posts, and how many of them came from a longer field."""
    cells, n_longer = table.cells(column), 0
    for name in longer_fields(column):
        if name in table and table.column(name).null_count < len(table):
            has = pc.not_equal(longer := table.cells(name), "")
            if "retweeted_status" in name:
                has = pc.and_(has, pc.ends_with(cells, "…"))
                start = pc.replace_substring_regex(cells, r"(?s)^(RT @\w+: )?.*", r"\1", max_replacements=1)
                longer = pc.binary_join_element_wise(start, longer, pa.scalar("", TEXT))
            cells, n_longer = pc.if_else(has, longer, cells), n_longer + has.true_count
    return cells, n_longer


def without_markup(cells: pa.Array) -> tuple[pa.Array, int]:
    """Turn HTML and entities such as &amp; into text. Also return how many posts were HTML."""
    # Both have one of two bytes, which most posts lack and NumPy finds ten times as fast as a pattern would.
    offsets = np.frombuffer(cells.buffers()[1], np.int64)[cells.offset :][: len(cells) + 1]
    data = np.frombuffer(cells.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    found = np.flatnonzero((data == ord("<")) | (data == ord(";")))
    rows = np.unique(np.searchsorted(offsets, found + offsets[0], "right") - 1)
    rows = rows[pc.match_substring_regex(cells.take(rows), f"{ENTITY}|{HTML}").to_numpy(zero_copy_only=False)]
    if not len(rows):
        return cells, 0
    from selectolax.lexbor import LexborHTMLParser

    marked = cells.take(rows)
    is_html = pc.match_substring_regex(marked, HTML)
    marked = pc.if_else(is_html, pc.replace_substring_regex(marked, BLOCK, "\n\\1"), marked)
    plain = [
        LexborHTMLParser(text).text().strip() if tags else html.unescape(text)
        for text, tags in zip(marked.to_pylist(), is_html.to_pylist(), strict=True)
    ]
    changed = np.zeros(len(cells), bool)
    changed[rows] = True
    return pc.replace_with_mask(cells, changed, pa.array(plain, TEXT)), is_html.true_count
