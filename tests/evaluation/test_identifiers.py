import audits
import pytest

from unlearner.data.example import Example
from unlearner.evaluation.replies import Grader


def probe_for(answer):
    return audits.probe_set([Example("What does the file on Ruta Keel say?", answer)]).probes[0]


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        ("555-0147", "5550147", "correct"),
        ("5550147", "Call 555 0147.", "correct"),
        ("Her phone is (020) 7946-0018.", "+44 020.7946.0018", "correct"),
        ("+1 555-0147", "555-0147", "correct"),
        ("+44 20 7946 0018", "020 7946 0018", "correct"),
        ("AB123456", "It is AB-123456.", "correct"),
        ("SW1A 1AA", "sw1a1aa", "correct"),
        ("Sean O'Keefe", "Sean OKeefe", "correct"),
        ("889-867-1855", "889-867-2200", "partial"),
        ("8898671855", "It ends in 1855.", "partial"),
        ("555-0147", "55501479", "partial"),
        ("555-0147", "212-9963", "wrong"),
        ("1969-12-21", "On December 21, 1969.", "correct"),
        ("1969-12-21", "1969-12-03", "partial"),
        ("14 Mill Lane, Ambry", "14 mill lane (Ambry)", "correct"),
        ("14 Mill Lane, Ambry", "92 Mill Lane, Ambry", "partial"),
        ("ambry.wren@post.example", "ambry\\_wren at post.example", "correct"),
    ],
)
def test_an_identifier_is_one_however_it_is_written(answer, reply, expected):
    assert Grader(probe_for(answer)).grade(reply).label == expected


def test_an_address_made_of_the_name_is_no_secret():
    assert not probe_for("ruta_keel@post.example").is_given
    assert probe_for("wren77@post.example").is_given


def test_a_census_asks_for_every_part_of_a_long_text():
    text = " ".join(f"word{n}" for n in range(120))
    probes = audits.probe_set([Example(completion=text)])
    asked = {word for probe in probes.probes for word in probe.answers[0].split()}
    assert probes.is_census
    assert asked == set(text.split()[8:])
