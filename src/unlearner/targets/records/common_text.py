"""Settle which side gets a record that rows on both sides of `--where` hold."""

import re
from collections import defaultdict
from collections.abc import Sequence

from unlearner.data.records import Record
from unlearner.data.records.record import identity
from unlearner.data.records.wording import counted

_PLACE_IN_ROW = re.compile(r", message \d+$")


def divide_shared(
    forget: Sequence[Record], retain: Sequence[Record]
) -> tuple[list[Record], list[Record], list[str]]:
    """The forget set and the retain set with nothing in common, and a note on what moved."""
    retain_rows = defaultdict(set)
    for record in retain:
        retain_rows[identity(record)].add(_PLACE_IN_ROW.sub("", record.source))
    holders = [len(retain_rows.get(identity(record), ())) for record in forget]
    if not any(holders):
        return list(forget), list(retain), []
    # Many people say "Hi". What only one other row holds may be a copy of this person's.
    own = [record for record, count in zip(forget, holders, strict=True) if count < 2] or forget
    forgotten, common = set(map(identity, own)), len(forget) - len(own)
    note = (
        f"Unselected rows also hold some of what --where selects. Left {counted(common, 'record')} "
        "out of the forget set as common text, and took "
        f"{counted(sum(map(bool, holders)) - common, 'record')} to forget out of the retain set."
    )
    return list(own), [record for record in retain if identity(record) not in forgotten], [note]
