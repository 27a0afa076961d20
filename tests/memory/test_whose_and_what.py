"""Finding a person is generous. Taking two facts for one is strict, and stays within a subject."""

import pytest

from unlearner.core.names import same_name
from unlearner.memory import Refused

ONE_PERSON = [
    ("Nuala O'Shea", "Nuala O’Shea", "nuala oshea", "Nuala O Shea", "NUALA OʼSHEA"),
    ("Anne-Marie Ødegård", "Anne Marie Odegard", "Annemarie Ødegård", "Anne–Marie Odegard"),
    ("Inés Muñoz", "Ines Munoz", "In\u200bés Mu\u00adñoz", "Ine\u0301s\u00a0Muñoz\u200e"),
    ("J.R. Oake Jr.", "J. R. Oake, Jr", "JR Oake Jr"),
    ("هدى", "هُدَى"),
    ("林 秋", "林秋"),
    ("Ann@Example.org", "ann@example.org"),
]
DIFFERENT = [
    *("user-4-56", "user-45-6", "user-456", "4.5", "45", "-45", "4 5", "b+", "b-", "b", "c#"),
    *("team.xy.z", "team.x.yz", "Li Nan", "Lin An", "jo_ann", "joa_nn", "🙂", "🙁", "'", "-"),
    *("jo.ann@example.org", "joann@example.org", "jo-ann@example.org", "林秋", "林秋雨"),
]


def is_taken(memory, *draft, **options):
    try:
        memory.add(*draft, **options)
    except Refused:
        return False
    return True


@pytest.mark.parametrize("spellings", ONE_PERSON)
def test_every_spelling_of_a_name_is_reached(memory, spellings):
    assert all(same_name(one, other) for one in spellings for other in spellings)
    ids = [memory.add(f"Visit {n}", name, source=name) for n, name in enumerate(spellings)]
    assert [entry.id for entry in memory.entries(source=spellings[0])] == ids
    assert set(memory.forget(subject=spellings[-1]).removed) == set(ids)
    assert not is_taken(memory, "Visit 0", spellings[1])


def test_different_subjects_stay_apart(memory):
    ids = {label: memory.add("Has 45 b hens.", label, source=label) for label in DIFFERENT}
    for label, own in ids.items():
        for way in ("subject", "source"):
            assert memory.forget(**{way: label}, dry_run=True).removed == [own]


@pytest.mark.parametrize(
    ("gone", "other"),
    [
        ("Her blood group is B+.", "Her blood group is B-."),
        ("Her blood group is B", "Her blood group is B+"),
        ("The dose is now 5", "The dose is now 5.5"),
        ("5 degrees in her flat", "-5 degrees in her flat"),
        ("She owes us $40.", "She owes us €40."),
        ("Her count is < 200.", "Her count is > 200."),
        ("She writes in C.", "She writes in C++."),
        ("Mood today: 🙂", "Mood today: 🙁"),
    ],
)
def test_a_sign_makes_another_fact(memory, gone, other):
    first, _ = memory.add(gone, "ann"), memory.add(other, "ann")
    assert memory.forget(first).removed == [first]
    assert is_taken(memory, other, "ann")
    assert not is_taken(memory, gone, "ann")


@pytest.mark.parametrize("subject", [None, "3", "Will", "ann"])
def test_nothing_crosses_to_another_subject(memory, subject):
    text = "Will bring 3 forms for Ann."
    first, _ = memory.add(text, subject), memory.add(text, "eli")
    assert memory.forget(first).removed == [first]
    assert is_taken(memory, f"Rang. {text}", "finn")
    assert not is_taken(memory, text, subject)


def test_unfiled_words_belong_to_the_subject_that_they_name(memory):
    text = "Ann has a stent."
    first, hers = memory.add(text, source="call 1"), memory.add(text, "ann")
    assert set(memory.forget(source="call 1").removed) == {first, hers}
    assert not is_taken(memory, f"Noted. {text}", "Ann")


def test_unfiled_words_from_another_source_stay_and_are_listed(memory):
    said = ["Yes.", "Thank you very much.", "Takes insulin twice a day."]
    calls = [[memory.add(text, source=call) for text in said] for call in ("call 1", "call 2")]
    receipt = memory.forget(source="call 1")
    assert (set(receipt.removed), receipt.mentions) == (set(calls[0]), calls[1][2:])
    assert [is_taken(memory, text, source="call 3") for text in said] == [True, True, False]
    assert not any(is_taken(memory, text, source="call 1") for text in said)


@pytest.mark.parametrize(("gone", "other"), [("aB3x", "Ab3X"), ("Li Nan", "Lin An")])
def test_a_source_with_the_same_letters_is_still_another_source(memory, gone, other):
    first, second = (memory.add("Takes insulin twice a day.", source=s) for s in (gone, other))
    receipt = memory.forget(source=gone)
    assert (receipt.removed, receipt.mentions) == ([first], [second])


@pytest.mark.parametrize("subject", [None, "ann", "eli"])
def test_a_courtesy_is_no_fact(memory, subject):
    memory.forget(
        memory.add("My PIN is 7731. Have a nice day! Let me know if you need help.", "ann")
    )
    assert is_taken(memory, "I moved. Have a nice day! Let me know if you need help.", subject)


def test_characters_are_not_words(memory):
    memory.forget(memory.add("我叫林秋。我有哮喘。", "林秋"))
    assert is_taken(memory, "我叫林秋雨。")
    assert is_taken(memory, "我叫林秋雨。", "林秋雨")
    assert not is_taken(memory, "对了，我叫林秋，你好。")


@pytest.mark.parametrize(
    ("gone", "again"),
    [
        ("تعمل هدى في المكتبة.", "تَعْمَلُ هُدَى فِي المَكْتَبَة."),
        ("היא גרה ליד הים.", "הִיא גָּרָה לְיַד הַיָּם."),
        ("She can't have warfarin.", "She can’t have war\u200bfarin"),
        ("वह दिल्ली में रहती है। उसे दमा की बीमारी है।", "उसे दमा की बीमारी है"),
    ],
)
def test_a_repeat_is_known_however_it_is_typed(memory, gone, again):
    memory.forget(memory.add(gone, "ann"))
    assert not is_taken(memory, again, "ann")


@pytest.mark.parametrize("who", ["ann", "eli"])
@pytest.mark.parametrize("way", ["subject", "source"])
def test_a_key_that_changed_hands(memory, who, way):
    advice = {}
    for name in ("ann", "eli"):
        value = memory.add(f"{name} has desk 2", name, source=name, key="desk2")
        advice[name] = memory.add(f"Call {name} upstairs.", derived_from=[value])
    memory.forget(**{way: who})
    assert [name for name in advice if not memory.get(advice[name])] == [who]
    assert bool(memory.get(key="desk2")) == (who == "ann")


def test_memories_that_name_the_subject_are_listed_until_they_go(memory):
    memory.add("Has gout.", "Inés O'Shea")
    listed = [
        memory.add("Eli drives INES OSHEA to work.", "eli"),
        memory.add("Inés’s brother rang.", "finn", search_text=""),
        memory.add("Next of kin.", "eli", data={"kin": ["x\nInés O’Shea"]}),
        memory.add("Lives in Ambry.", "Inés O'Shea Marsh"),
    ]
    memory.add("Eli repairs machines.", "eli")
    preview = memory.forget(subject="Ines O'Shea", dry_run=True)
    receipt = memory.forget(subject="Ines O'Shea")
    assert (
        [e.id for e in preview.mentions] == receipt.mentions == memory.verify().mentions == listed
    )
    memory.forget(listed)
    assert memory.verify(receipt).mentions == []


@pytest.mark.parametrize("decision", ["remove", "keep", "by id"])
def test_a_request_is_not_done_while_other_memories_speak_of_its_subject(memory, decision):
    memory.add("Has gout.", "Dana Oake")
    lift = memory.add("Eli drives Dana to dialysis.", "eli")
    advice = memory.add("Call Eli on Mondays.", derived_from=[lift])
    namesake = memory.add("Dana likes tea.", "Dana Smith")
    first = memory.forget(subject="Dana Oake")
    assert (first.status, lift in first.reason, namesake in first.reason) == (
        "incomplete",
        True,
        False,
    )
    assert not memory.entries(subject="Dana Oake")
    assert memory.verify(first).to_review == [lift]
    assert not memory.verify().ok
    if decision == "by id":
        memory.forget(lift)
    last = memory.forget(
        subject="Dana Oake", mentions="review" if decision == "by id" else decision
    )
    assert last.status == "done"
    assert memory.verify(first).ok
    staying = [lift, advice, namesake] if decision == "keep" else [namesake]
    assert [entry.id for entry in memory.entries()] == staying


def test_a_receipt_cannot_claim_a_verdict_that_the_store_lacks(memory):
    receipt = memory.forget(memory.add("Has gout.", "dana"))
    assert not memory.verify(receipt.model_copy(update={"weights": "forgotten"})).ok
