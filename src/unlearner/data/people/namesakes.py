"""Tell two people of one name apart by their details, or ask which is meant."""

from collections.abc import Iterable, Sequence

from unlearner.core.errors import InputError
from unlearner.data.people.details import CONTACTS, Detail
from unlearner.data.people.person import Person


def namesakes_details(
    asked: Person, named: Sequence[Detail], together: Iterable[Sequence[Detail]], is_explained: bool
) -> set[str]:
    """The marks of those details beside the name that are someone else's.

    Details that stand `together` in any row are one person's. `is_explained` says that a row
    speaks of a new or a second address.
    """
    groups = {detail.mark: {detail.mark} for detail in named}
    for details in together:
        marks = [detail.mark for detail in details if detail.mark in groups]
        joined = set().union(*(groups[mark] for mark in marks))
        groups |= dict.fromkeys(joined, joined)
    rivals = [
        list({min(groups[d.mark]): d for d in named if d.kind == kind}.values())
        for kind in CONTACTS
    ]
    rivals = [own for own in rivals if len(own) > 1]
    if len(rivals) <= is_explained:
        return set()
    if not (own := set().union(*(groups.get(detail.mark, ()) for detail in asked.details))):
        raise InputError(
            f"There seem to be several people called {asked.names[0]}: one with "
            f"{', and one with '.join(detail.text for detail in rivals[0][:4])}. Which is meant? "
            "Repeat the command with --alias and that detail, once for each that is theirs."
        )
    return set().union(*(groups[d.mark] for some in rivals for d in some)) - own
