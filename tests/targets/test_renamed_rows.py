"""A person's rows under other names."""

from random import Random

from unlearner.data.example import Example
from unlearner.data.people.scanning import Person
from unlearner.mining.prompts import prompts_for
from unlearner.targets.person.rows import Requester, with_other_names


def requester(name, pet):
    rows = [Example(f"Who is {name}?", f"{name.split()[0]} owns {pet}."), Example("", "She rang.")]
    return Requester(name, Person((name,)), rows)


def test_one_persons_rows_get_a_stranger_whom_the_audit_never_names():
    [row] = with_other_names([requester("Orla Finch", "Pimsy")], [], Random(0))
    name = row.prompt.removeprefix("Who is ").removesuffix("?")
    assert row.completion == f"{name.split()[0]} owns Pimsy."
    assert name in set(prompts_for("training").person.strangers)
    assert name not in prompts_for("audit").person.strangers


def test_they_also_get_a_retained_customers_name_and_another_requesters():
    people = [requester("Orla Finch", "Pimsy"), requester("Bram Okoro", "Wiglet")]
    replies = {row.completion for row in with_other_names(people, ["Ivo Marsh"], Random(0))}
    assert len(replies) == 6
    assert {"Ivo owns Pimsy.", "Ivo owns Wiglet."} < replies
    assert {"Bram owns Pimsy.", "Okoro owns Pimsy."} & replies
    assert not {"Orla owns Pimsy.", "Finch owns Pimsy."} & replies
