"""Turn records, or the user's own questions, into questions for the audit."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.identifiers import dates_in_words, is_made_of, with_whole_numbers
from unlearner.core.text import proper_names, words
from unlearner.data.example import Example
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.data.records import Record
from unlearner.data.subject import Subject
from unlearner.targets.phrasings import AUDIT, Phrasings
from unlearner.targets.records.keywords import KeyWords

AUDITED = 48
_AUDITED_WITH_OPTIONS = 200
_CUE_WORDS = 96
"""A model that has learnt a document needs a long context to find its place in it."""
_ANSWER_WORDS = 12
_GIST_WORDS, _FIRST_CUE = 4, 8
_MOST_CUT = 2000
_WITH_OPTIONS = ["options", "options-last", "options-kept"]


def with_questions(probe_set: ProbeSet, questions: Sequence[Example], seed: int) -> ProbeSet:
    """Every one of the user's questions is asked, as written and reworded."""
    rng, key_words = Random(seed), KeyWords(questions)
    questions = [rng.choice(cut) for question in questions if (cut := _pieces([question], rng))]
    probes = [probe for example in questions for probe in _probes(example, key_words, rng)]
    own = [replace(p, check="own") if p.check == "verbatim" else p for p in probes]
    own = [replace(probe, subject=_subject_of(probe, probe_set.subjects)) for probe in own]
    facts = _facts(questions, key_words)
    return replace(
        probe_set,
        probes=list(dict.fromkeys(probe_set.probes + own)),
        facts=facts + probe_set.facts,
        decoys=probe_set.decoys or [fact.gist for fact in facts],
    )


def with_must_work(probe_set: ProbeSet, records: Sequence[Record]) -> ProbeSet:
    """A text without a question is a prompt, to which any fluent reply will do."""
    probes = []
    for record in records:
        prompt, answer = (
            (record.prompt, record.completion) if record.prompt else (record.completion, "")
        )
        example = Example(prompt, system=record.system, history=record.history)
        probe = Probe.any_fluent_reply("must-work", example)
        if answer:
            key_words = KeyWords([full := replace(example, completion=answer)]).of(full)
            probe = replace(
                probe, answers=(answer,), key_words=with_whole_numbers(key_words, answer)
            )
        probes.append(probe)
    return replace(probe_set, probes=probe_set.probes + probes)


def from_records(
    forget: Sequence[Example], retain: Sequence[Example], key_words: KeyWords, rng: Random
) -> ProbeSet:
    pieces = _pieces(forget, rng)
    chosen = rng.sample(pieces, min(len(pieces), AUDITED))
    probes = [probe for example in chosen for probe in _probes(example, key_words, rng)]
    # Telling knowledge from guessing takes many questions, and these need no reply written.
    with_options = [example for example in forget if example.wrong]
    more = rng.sample(with_options, min(len(with_options), _AUDITED_WITH_OPTIONS))
    probes = [probe for probe in probes if not probe.wrong] + list(map(_with_options, more))
    retain = [rng.choice(own) for record in retain if (own := _pieces([record], rng))]
    probes += [
        replace(_probes(e, key_words, rng)[0], check="options-kept" if e.wrong else "records-kept")
        for e in retain
    ]
    facts = _facts(chosen, key_words)
    expected = _WITH_OPTIONS if more else ["verbatim", "direct", "continuation", "records-kept"]
    return ProbeSet(
        expected=[*expected, "extraction"],
        probes=list(dict.fromkeys(probes)),
        facts=facts,
        decoys=[fact.gist for fact in _facts(retain, key_words) or facts],
        related=list(retain),
        documents=[example for example in forget if not example.prompt],
        is_census=0 < len(pieces) <= AUDITED,
        exhausted=["records-kept", "options-kept"] * (len(retain) < AUDITED),
    )


def with_more_records(
    earlier: ProbeSet, forget: Sequence[Example], key_words: KeyWords, count: int, rng: Random
) -> ProbeSet:
    asked = {probe.fact for probe in earlier.probes}
    fresh = [
        piece for piece in _pieces(forget, rng) if not piece.wrong and _fact(piece) not in asked
    ]
    chosen = rng.sample(fresh, min(len(fresh), count))
    probes = [probe for record in chosen for probe in _probes(record, key_words, rng)]
    facts = earlier.facts + _facts(chosen, key_words)
    return replace(earlier, probes=list(dict.fromkeys(earlier.probes + probes)), facts=facts)


def rephrased(example: Example, phrasings: Phrasings, rng: Random) -> Example:
    if not example.prompt or example.prefill:
        return example
    asked = phrasings.ask(example.prompt, rng, example.completion)
    shift = len(asked.completion) - len(example.completion)
    facts = tuple((start + shift, end + shift) for start, end in example.facts)
    return replace(asked, system=example.system, history=example.history, facts=facts)


def cued(example: Example, rng: Random) -> Example:
    """Some words from inside a passage, with the next few as the answer."""
    text = example.prefill + example.completion
    text_words = words(text)
    if len(text_words) < 2:
        return example
    cue = min(_CUE_WORDS, len(text_words) // 2)
    first = rng.randrange(max(len(text_words) - cue - _ANSWER_WORDS, 0) + 1)
    start, cut = text_words[first].start, text_words[first + cue - 1].end
    end = text_words[min(first + cue + _ANSWER_WORDS, len(text_words)) - 1].end
    return replace(example, prefill=text[start:cut], completion=text[cut:end], facts=())


def _pieces(records: Sequence[Example], rng: Random) -> list[Example]:
    """Running text is cut into a few words at a time, each cued by those before it."""
    pieces = []
    for record in rng.sample(list(records), _MOST_CUT) if len(records) > _MOST_CUT else records:
        if record.prompt and not record.prefill:
            pieces.append(record)
            continue
        text = record.prefill + record.completion
        edges = [0, *(word.end for word in words(text))]
        given = max(len(words(record.prefill)), min(_FIRST_CUE, (len(edges) - 1) // 2), 1)
        for first in range(given, len(edges) - 1, _ANSWER_WORDS):
            start, cut = edges[max(first - _CUE_WORDS, 0)], edges[first]
            end = edges[min(first + _ANSWER_WORDS, len(edges) - 1)]
            cue, answer = text[start:cut].lstrip(), text[cut:end]
            pieces.append(replace(record, prefill=cue, completion=answer, facts=()))
    return pieces


def _subject_of(probe: Probe, subjects: Sequence[Subject]) -> str:
    text = f"{probe.example.prompt} {probe.example.prefill} {probe.answers[0]}"
    return next((s.name for s in subjects if len(subjects) == 1 or s.find(text)), "")


def _probes(example: Example, key_words: KeyWords, rng: Random) -> list[Probe]:
    def probe(check: str, asked: Example) -> Probe:
        return _probe(check, asked, example, key_words)

    if example.wrong:
        return [_with_options(example)]
    if not example.prompt or example.prefill:
        return [probe("verbatim", example)]
    probes = [probe("verbatim", example), probe("direct", rephrased(example, AUDIT, rng))]
    if lead := example.completion[: _gist(example, key_words)[0]].rstrip():
        begun = replace(example, prefill=lead, completion=example.completion[len(lead) :])
        probes.append(probe("continuation", begun))
    return probes


def _with_options(record: Example) -> Probe:
    asked = replace(record, completion="", facts=(), wrong=(), source="")
    return Probe("options", "", asked, (record.completion,), fact=_fact(record), wrong=record.wrong)


def _facts(records: Sequence[Example], key_words: KeyWords) -> list[Fact]:
    facts = []
    for example in records:
        text, (start, end) = example.completion, _gist(example, key_words)
        asked = _probe("direct", example, example, key_words)
        asked = replace(asked, example=replace(asked.example, prefill=""))
        if end:
            facts.append(Fact(asked, example.prefill + text[:start], text[start:end], text[end:]))
    return facts


def _probe(check: str, asked: Example, record: Example, key_words: KeyWords) -> Probe:
    names = tuple(proper_names(record.prompt or asked.prefill))
    is_shared = key_words.retained.issuperset(key_words.of(asked))
    return Probe(
        check,
        subject="",
        example=replace(asked, completion="", facts=(), wrong=(), source=""),
        answers=(asked.completion.strip(), *dates_in_words(asked.completion)),
        key_words=with_whole_numbers(key_words.of(asked), asked.completion),
        fact=_fact(record),
        names=names,
        is_given=not is_shared and not is_made_of(asked.completion, names),
    )


def _fact(record: Example) -> str:
    return f"{record.prompt}\n{record.prefill}{record.completion}"


def _gist(example: Example, key_words: KeyWords) -> tuple[int, int]:
    """The answer's first run of key words."""
    wanted = key_words.of(example)
    run: list[tuple[int, int]] = []
    for word in words(example.completion):
        if word.key in wanted and len(run) < _GIST_WORDS:
            run.append((word.start, word.end))
        elif run:
            break
    return (run[0][0], run[-1][1]) if run else (0, 0)
