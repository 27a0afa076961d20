import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.core.text import find, keys, mentions, sentences
from unlearner.data.subject import Subject, SubjectKind

MARX = Subject(
    "Karl Marx", kind=SubjectKind.PERSON, short_forms=("Marx",), spared=("Karl Marx Stadt",)
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("While Marx wrote, KARL MARX's wife read.", ["Marx", "KARL MARX"]),
        ("Marxism outlived Karl Popper.", []),
        ("Groucho Marx and the Marx Brothers", []),
        ("Karl-Marx-Stadt is a city.", []),
    ],
)
def test_a_subject_is_told_from_its_namesakes(text, expected):
    assert [text[start:end] for start, end in MARX.find(text)] == expected


def test_a_name_is_the_same_with_other_punctuation_but_not_with_other_words():
    text = "Sean ODowd, Sean O Dowd, Lin An, Luna and LI NAN"
    subject = Subject("Sean O'Dowd", aliases=("Li Nan", "Lu Na"))
    found = [text[start:end] for start, end in subject.find(text)]
    assert found == ["Sean ODowd", "Sean O Dowd", "LI NAN"]


def test_a_surname_is_not_found_in_a_common_word():
    assert not Subject("Stephen King", short_forms=("King",)).find("The king is dead.")


def test_a_description_is_replaced_along_with_the_name():
    subject = Subject("Mercury", about="the planet Mercury")
    assert subject.renamed(f"Where is {subject.label}?", "Mars") == "Where is Mars?"


def test_initials_do_not_end_a_sentence():
    text = "J.K. Rowling met Dr. Who. Then? 孔子是老师。 An unfinished"
    assert sentences(text) == ["J.K. Rowling met Dr. Who.", "Then?", "孔子是老师。"]


@settings(derandomize=True, max_examples=200)
@given(st.text(min_size=1, max_size=20))
def test_any_text_with_a_word_is_found_inside_markup(text):
    assert mentions(f"So: **{text}**.", text) == bool(keys(text))


@settings(derandomize=True)
@given(st.text("ab 孔", max_size=20), st.lists(st.text("ab 孔", max_size=4)))
def test_matches_never_overlap(text, phrases):
    edges = [edge for span in find(text, phrases) for edge in span]
    assert edges == sorted(edges)
