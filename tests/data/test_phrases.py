from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.core.text import keys, mentions
from unlearner.data.ngrams import NGrams
from unlearner.data.phrases import PhraseCounts, extensions, novel_spans, phrases_in

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)
# With so few words, most phrases recur, and the novel ones are often two or three words long.
_words = st.sampled_from(["in", "prison", "Prison", "Maud", "Größe", "дом", "41"])
_gaps = st.sampled_from([" ", " ", " ", " ", ", ", ".\n"])
texts = st.lists(st.tuples(_words, _gaps).map("".join), max_size=20).map("".join)
files = st.lists(texts, max_size=4)


def counts(text, retained):
    return PhraseCounts.of(retained, phrases_in(text))


@quick
@given(texts, files)
def test_a_novel_phrase_is_in_no_retained_text_but_its_parts_are(text, retained):
    held = set().union(*map(phrases_in, retained))
    spans = novel_spans(text, counts(text, retained))
    for start, end in spans:
        phrase = keys(text[start:end])
        assert phrases_in(text[start:end]) - held == {phrase}
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


@quick
@given(texts, files)
def test_no_novel_phrase_is_left_between_the_spans(text, retained):
    held = counts(text, retained)
    edges = [0, *(edge for span in novel_spans(text, held) for edge in span), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        assert all(phrase in held for phrase in phrases_in(text[start:end]))


@quick
@given(texts, files)
def test_a_name_makes_no_longer_phrase_novel(text, retained):
    for start, end in novel_spans(text, counts(text, retained), names=keys("Maud")):
        assert text[start:end] == "Maud" or not mentions(text[start:end], "Maud")


@quick
@given(texts, files)
def test_a_phrase_has_a_chance_only_if_each_of_its_words_is_held(text, retained):
    held, known = counts(text, retained), set(keys(" ".join(retained)))
    for phrase in phrases_in(text):
        assert (held.chance(phrase) > 0) == known.issuperset(phrase)
        assert held.chance(phrase) <= held.chance(phrase[:1]) <= 1


@pytest.mark.parametrize(
    ("text", "retained", "expected"),
    [
        ("He is in prison.", ["He is in town.", "A prison guard."], ["in prison"]),
        ("He is in PRISON.", ["he is in prison"], []),
        ("Er hat Größe 52.", ["Er hat Größe 44."], ["52"]),
        ("她有哮喘", ["她有猫"], ["哮", "喘"]),
    ],
)
def test_the_shortest_novel_phrases_are_found_in_any_script(text, retained, expected):
    assert [text[slice(*span)] for span in novel_spans(text, counts(text, retained))] == expected


def test_a_phrase_is_not_extended_beyond_punctuation():
    assert extensions("a bad debt", (2, 5)) == ["a bad", "bad debt"]
    assert extensions("a bad, debt", (2, 5)) == ["a bad"]


def test_what_follows_every_name_is_expected_after_a_new_one_too():
    call, rang, new_name = 1, 2, 999
    grams = NGrams([(call, 100 + name, rang, 200 + name) for name in range(40)])
    row = (call, new_name, rang, 998)
    name, template, secret = (grams.probability(row, index, 1e-4) for index in (1, 2, 3))
    assert template > 0.9
    assert name == secret == 1e-4
