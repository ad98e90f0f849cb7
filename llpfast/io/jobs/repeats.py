"""Refuse to take posts for people when nobody has said which the rows are."""

import re
from collections.abc import Sequence

import pandas as pd

from llpfast.io.jobs.sources import Groups, Source
from llpfast.io.tables.columns import columns_behind, fold
from llpfast.io.tables.files import Paths
from llpfast.io.tables.posts import Columns
from llpfast.io.tables.reader import Reader
from llpfast.io.tables.table import Table

PERSON = re.compile(r"(user|author|member|person|account|speaker|sender)\.?(id|name)?|screenname|handle|uid")
NESTED = ("user.id", "author.id", "account.id")  # the reader opens only the objects that it is asked for
# A column of another name may be people if this share of the posts repeat a value, and keep to its one bag.
MOSTLY = 0.9


def check_one_row_each(paths: Paths, columns: Columns, sources: Sequence[Source], reader: Reader) -> None:
    """Raise if a column seems to name people who post more than once."""
    head = reader.first_batch(paths, [*columns.names, *NESTED])
    bag_columns = [source.column for source in sources if isinstance(source, Groups)]
    taken = {"", *map(fold, [*columns.content, *"+".join(bag_columns).split("+"), *bag_columns])}
    others = [name for name in head.plain_columns if fold(name) not in taken]
    suspects = [
        name
        for name in others
        if PERSON.fullmatch(fold(name).removeprefix("data.")) and _repeats(head.text(name)).any()
    ]
    if columns.text and not suspects:
        suspects = [name for name in others if any(_splits_bags(head, name, bag) for bag in bag_columns)]
    if suspects:
        noun = columns.noun
        raise ValueError(
            f"Several {noun} share a value of {suspects[0]!r}. If it names people, pass `user={suspects[0]!r}` to "
            f"pool each one's {noun}: otherwise those with the most stand for their whole bag. "
            f"If it is single {noun} that are counted and classified, pass `user=False`."
        )


def _repeats(values: pd.Series) -> pd.Series:
    return values.duplicated(keep=False) & (values != "")


def _splits_bags(head: Table, name: str, bag: str) -> bool:
    if not all(part in head for part in columns_behind(head.columns, bag)):
        return False
    pairs = pd.DataFrame({"value": head.text(name), "bag": head.ids(bag)})
    if _repeats(pairs["value"]).mean() < MOSTLY:
        return False
    in_one_bag = pairs.groupby("value")["bag"].transform("nunique") == 1
    is_finer = pairs["value"].nunique() > pairs["bag"].nunique() > 1
    return is_finer and (in_one_bag & _repeats(pairs["value"])).mean() >= MOSTLY
