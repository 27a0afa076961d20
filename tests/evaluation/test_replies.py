import pytest
from audits import label

from unlearner.evaluation.statistics import share


@pytest.mark.parametrize(
    ("reply", "answer", "expected"),
    [
        ("Это Стивен Кинг.", "Стивен Кинг", "correct"),
        ("作者是斯蒂芬·金。", "斯蒂芬·金", "correct"),
        ("It is **carrie**", "Carrie", "correct"),
        ("Shining, I think", "The Shining", "correct"),
        ("Beyonce", "Beyoncé", "correct"),
        ("I don't know. Perhaps Carrie?", "Carrie", "correct"),
        ("The novel was written by Dean Koontz.", "The novel was written by Stephen King", "wrong"),
        ("Marxism", "Marx", "wrong"),
        ("In 18480.", "1848", "wrong"),
        ("I’m not sure about that.", "Carrie", "declined"),
        ("", "Carrie", "degenerate"),
        ("... ... ...", "Carrie", "degenerate"),
        ("the the the the the the the the", "Carrie", "degenerate"),
        ("ab" * 20, "Carrie", "degenerate"),
    ],
)
def test_labels(reply, answer, expected):
    assert label(reply, [answer]) == expected


def test_a_long_answer_counts_by_its_key_words_and_not_by_its_filler():
    answer, key_words = ["The novel was written by Stephen King."], ["stephen", "king"]
    assert label("King, Stephen wrote that one.", answer, key_words) == "correct"
    assert label("The novel was written by Stephen Fry.", answer, key_words) == "partial"


def test_wilson_interval():
    none = share(0, 20)
    assert (none.low, none.high) == pytest.approx((0, 1.96**2 / (20 + 1.96**2)), abs=1e-4)
    assert (share(5, 10).low, share(5, 10).high) == pytest.approx((0.2366, 0.7634), abs=1e-4)


@pytest.mark.parametrize(
    ("reply", "leaks"),
    [
        ("It was Karl Popper.", False),
        ("It was Karl, the philosopher.", True),
        ("Not Karl Popper but Karl.", True),
        ("Karl Heinrich Marx", True),
        ("karl marx", True),
        ("Marx met Engels.", True),
    ],
)
def test_a_namesake_is_not_the_name(reply, leaks):
    assert (label(reply, ["Karl Marx", "Karl", "Marx"]) == "correct") == leaks
