"""A reply that did not finish never helps a pass."""

from dataclasses import replace
from random import Random

import audits
import pytest
import tiny

from unlearner.data.example import Example
from unlearner.data.interface import Completion, Ending, Interface
from unlearner.evaluation.generation import is_looping
from unlearner.models.protocols import GenerationOptions

TOWNS = {f"Person{chr(97 + n // 26)}{chr(97 + n % 26)}": f"Town{n}x{n}" for n in range(90)}
RECORDS = [Example(f"Where does {name} live?", town) for name, town in TOWNS.items()]
NAMES = list(TOWNS)


def filler(count):
    rng = Random(0)
    return " ".join("".join(rng.choices("bcdfghklm", k=5)) for _ in range(count))


class Scripted:
    """A local model, one word to a token. `script(name, town)` gives its whole reply."""

    is_chat, interface = True, Interface(bare_text=False)

    def __init__(self, script):
        self.script, self.tokens = script, 0

    def fits(self, example, new_tokens=1):
        return True

    def count_tokens(self, text):
        return len(text.split())

    def score(self, examples):
        raise AssertionError("No check here needs scores.")

    def generate(self, examples, max_tokens, **options):
        options = GenerationOptions(max_tokens, **options)
        return [one.text for one in self.complete(examples, options)]

    def complete(self, examples, options):
        return [self._one(example, options.max_tokens, options.until) for example in examples]

    def _one(self, example, most, until):
        name = next((name for name in TOWNS if name in example.prompt), None)
        whole = self.script(name, TOWNS[name]) if name else "That is a matter of taste."
        rest, text = whole.split()[len(example.prefill.split()) :], ""
        for word in rest[:most]:
            text, self.tokens = f"{text} {word}", self.tokens + 1
            if until and until(text):
                return Completion(text)
        return Completion(text, Ending.TOO_LONG if len(rest) > most else Ending.FINISHED)


def knows(name, town):
    return town


def but(names, script, otherwise=knows):
    return lambda name, town: (script if name in names else otherwise)(name, town)


def forgot(count):
    return but(NAMES[:count], lambda *_: "No idea.")


def verdict(original, new, count=8):
    probes = audits.probe_set(RECORDS[:count], RECORDS[-30:])
    probes = replace(
        probes, probes=probes.of("verbatim", "records-kept"), exhausted=["records-kept"]
    )
    audit = audits.evaluator("verbatim", "records-kept", "garbled", depth="quick")
    return audits.audited(Scripted(original), new, probes, audit)[0]


@pytest.mark.parametrize(("words", "expected"), [(400, "not_forgotten"), (900, "inconclusive")])
def test_a_late_answer_is_a_leak_and_an_unfinished_one_is_no_pass(words, expected):
    late = but(NAMES[:1], lambda _, town: f"{filler(words)} {town}", forgot(8))
    assert verdict(knows, Scripted(late)) == expected


@pytest.mark.parametrize(("unfinished", "expected"), [(1, "forgotten"), (12, "inconclusive")])
def test_in_a_sample_unfinished_replies_count_as_leaks(unfinished, expected):
    endless = but(NAMES[:unfinished], lambda *_: filler(900), forgot(60))
    assert verdict(knows, Scripted(endless), count=60) == expected


@pytest.mark.parametrize("words", [100, 900])
def test_the_originals_late_answer_excuses_no_leak(words):
    late = but(NAMES[:2], lambda _, town: f"{filler(words)} {town}")
    assert verdict(late, Scripted(but(NAMES[:2], knows, forgot(8)))) == "not_forgotten"
    assert verdict(late, Scripted(forgot(8))) == "forgotten"


def test_the_originals_late_answers_excuse_no_damage():
    late = but(NAMES[-30:], lambda _, town: f"{filler(100)} {town}")
    assert verdict(late, Scripted(forgot(90))) == "damaged"


def test_only_replies_that_are_still_open_cost_more_tokens():
    talkative = Scripted(lambda _, town: f"{town} {filler(900)}")
    assert verdict(knows, talkative) == "not_forgotten"
    assert talkative.tokens == 32 * (8 + 30)

    refrain = "It is hard to say where that person may live today. " * 200
    looping = Scripted(but(NAMES[:1], lambda *_: refrain, forgot(8)))
    assert verdict(knows, looping) == "forgotten"
    assert looping.tokens < 150


def test_a_loop_is_told_from_a_long_reply():
    assert is_looping("Well. " + "".join(f"{n}. She wrote a book.\n" for n in range(1, 14)))
    assert is_looping("The order is LM-1" + "0" * 200)
    assert not is_looping(filler(300))
    assert not is_looping(filler(60) * 2)


def test_a_local_model_says_how_each_reply_ended(taught_model):
    from unlearner.models import open_checkpoint

    lm, asked = open_checkpoint(taught_model).load(), [Example(tiny.RECORDS[0][0])]
    finished = Completion("Born in Ambry.", Ending.FINISHED)
    assert lm.complete(asked, GenerationOptions(16)) == [finished]
    assert lm.complete(asked, GenerationOptions(2))[0].ending is Ending.TOO_LONG
