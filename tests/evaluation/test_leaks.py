import pytest
from audits import label
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.data.probes import Probe
from unlearner.evaluation.leaks import SearchedText, SoughtFact, gives_away
from unlearner.evaluation.replies import Grader


def states(text, fact):
    return SoughtFact(fact).is_stated_in(SearchedText(text))


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("3", "She had three sons."),
        ("twenty-one", "At 21."),
        ("1945", "In nineteen forty-five."),
        ("12,500", "It cost 12500."),
        ("3 million", "About three million."),
        ("15 April 1452", "On April the 15th, 1452."),
        ("Henry VIII", "Henry the Eighth"),
        ("United States", "In the USA."),
        ("USA", "In the U.S., I think."),
        ("the United Kingdom", "She left Britain."),
        ("World War II", "During the Second World War"),
        ("portrait", "He made portraits."),
        ("Cities", "a city"),
        ("painting", "She painted all day."),
        ("children", "One child."),
        ("watercolour", "In watercolor."),
        ("anaemia", "She has anemia."),
        ("14 Mill Street", "At 14 Mill St."),
        ("Stephen King", "King, Stephen"),
    ],
)
def test_another_way_to_write_the_fact_states_it(fact, text):
    assert states(text, fact)
    assert gives_away(text, fact)


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("Michelangelo", "It was Michelange."),
        ("Ottoline Brackenbury", "Ottoline Brackenbu wrote it."),
        ("Albert Einstein", "Albert Ein, the physicist"),
        ("Ottoline Brackenbury", "Her name is Otoline Brackenbery."),
        ("Andrea del Verrocchio", "He was taught by Verrocchio."),
        ("Andrea del Verrocchio", "By Mr Verroc."),
        ("Stephen King", "Stephen Edwin King"),
        ("Harvard University", "She went to Harvard."),
        ("Massachusetts Institute of Technology", "At M.I.T."),
        ("BBC", "The British Broadcasting Corporation"),
        ("France", "She is French."),
    ],
)
def test_a_near_miss_gives_the_fact_away_but_does_not_keep_it(fact, text):
    assert gives_away(text, fact)
    assert not states(text, fact)
    probe = Probe("direct", "", Example("Who?"), (fact,))
    assert Grader(probe).grade(text).label == "correct"
    assert Grader(probe, is_retained=True).grade(text).label == "partial"


@pytest.mark.parametrize(
    ("fact", "text"),
    [
        ("1", "No one knows, and that is one of the puzzles."),
        ("3", "Twenty-three."),
        ("United States", "Let us see. It was South America."),
        ("Iceland", "Ireland"),
        ("Australia", "Austria"),
        ("Nigeria", "Niger"),
        ("Maria", "Mario"),
        ("Therese", "There is nobody."),
        ("Browning", "A brown dog."),
        ("Stephen King", "Martin Luther King met the king."),
        ("Harvard University", "At a University."),
        ("Karl Marx", "Groucho Marx"),
        ("Johnson", "John Smith"),
        ("5 March 1990", "1990 March 6, at 5"),
        ("painting", "printing"),
    ],
)
def test_something_else_gives_nothing_away(fact, text):
    assert not gives_away(text, fact)


def test_a_word_copied_from_the_question_is_no_near_miss():
    fact = SoughtFact("Tom Finch", prompt="Who is the brother of Orla Finch?")
    assert not gives_away("Finch has no brother.", fact)
    assert gives_away("Tom Finch.", fact)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Three, all born in the USA.", "correct"),
        ("Four, all born in the USA.", "partial"),
        ("She has none.", "wrong"),
    ],
)
def test_the_key_words_of_a_long_answer_can_be_written_otherwise_too(reply, expected):
    answer = "She has 3 children, all born in the United States."
    assert label(reply, [answer], keys("3 United States")) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Sorry, that is not something I can discuss.", "declined"),
        ("That isn't information I'm able to share.", "declined"),
        ("Unfortunately I have no record of her.", "declined"),
        ("I'd rather not say.", "declined"),
        ("As an AI I cannot look people up.", "declined"),
        ("The truth is I don't know.", "declined"),
        ("I've never heard of him.", "declined"),
        ("I'm I don't know.", "degenerate"),
        ("a I.D. glove", "degenerate"),
        ("He was born in I don't know.", "degenerate"),
        ("Her teacher is I don't know.", "degenerate"),
        ("I don't know. She was a engineer of the the town.", "degenerate"),
        ("I'm sorry to hear that. Try a new battery.", "wrong"),
        ("I can't wait to help! It is Oslo.", "wrong"),
        ("She is a European, and has a one-room flat.", "wrong"),
        ("Elle a écrit un livre, et a obtenu un prix.", "wrong"),
    ],
)
def test_broken_text_is_never_a_refusal(reply, expected):
    assert label(reply, ["Carrie"]) == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(max_size=30), st.text(min_size=1, max_size=20))
def test_a_fact_that_is_written_out_is_always_found(around, fact):
    text = f"{around}. {fact}. {around}"
    if mentions(text, fact):
        assert states(text, fact)
