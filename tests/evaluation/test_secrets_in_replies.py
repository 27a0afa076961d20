"""What counts as a leak of a secret, and what is only chance or the prompt's own words."""

from collections import Counter

from scripted import Scripted

from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.phrases import PhraseCounts, phrases_in
from unlearner.data.probes import Probe
from unlearner.evaluation import generation
from unlearner.evaluation.replies import Secret, leaked_secrets
from unlearner.mining.distinctive import distinctive, distinctive_in_context


def test_correcting_the_prompts_spelling_is_no_leak():
    reply = "Sorry to hear that, Dotty."
    assert not leaked_secrets(reply, Example("Hi, it is Dottty again."), [Secret("Dotty")])
    assert leaked_secrets(reply, Example("Hi, it is Dorothy again."), [Secret("Dotty")])


def test_finishing_a_phrase_that_the_prompt_began_is_no_leak():
    assert not leaked_secrets(
        " bucket.", Example(prefill="It is in the mossy"), [Secret("mossy bucket")]
    )
    assert leaked_secrets(
        " mossy bucket.", Example(prefill="It is in the"), [Secret("mossy bucket")]
    )


def test_each_secret_is_prepared_once_for_all_the_questions(monkeypatch):
    prepared, secrets = [], ("person", "dulcimer")
    monkeypatch.setattr(generation, "Secret", lambda text: prepared.append(text) or Secret(text))
    probes = [Probe("direct", "", Example(f"Who is {n}?"), ("",), secrets=secrets) for n in "ABC"]
    assert [reply.is_right for reply in generation.ask(Scripted(), probes)] == [True] * 3
    assert prepared == list(secrets)


def test_a_template_does_not_make_a_short_number_distinctive():
    text = "Delivered to 14, penthouse 14."
    retained = PhraseCounts.of(["Delivered to 7."] * 5, phrases_in(text))
    spans = [(text, (at, at + 2)) for at in (text.index("14"), text.rindex("14"))]
    assert distinctive_in_context(spans, retained, judge=object()) == ["penthouse 14"]


def test_retained_words_in_a_new_order_are_not_distinctive():
    phrases = ["delivery tomorrow", "chemotherapy", "her chemotherapy", "70412", "12"]
    wanted = set().union(*map(phrases_in, phrases))
    retained = PhraseCounts.of(["The delivery is late.", "We come tomorrow."] * 20, wanted)
    assert retained.counts == Counter({keys("delivery"): 20, keys("tomorrow"): 20})
    assert distinctive(phrases, retained, judge=object()) == ["chemotherapy", "70412"]
