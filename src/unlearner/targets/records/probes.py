"""Turn records, or the user's own questions, into probes for the audit."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.identifiers import dates_in_words, is_made_of, with_whole_numbers
from unlearner.core.text import proper_names, words
from unlearner.data.example import Example
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.data.records import Record
from unlearner.data.subject import Subject
from unlearner.targets.prompts import AUDIT, Phrasings
from unlearner.targets.records.keywords import KeyWords

AUDITED = 48
"""The number of questions that the audit starts with, on each of the forget and retain sets."""
_AUDITED_WITH_OPTIONS = 200
"""It takes many questions to tell knowledge from guessing, and these need no generated reply."""
_CUE_WORDS = 96
"""A model that has learnt a document needs a long context to find its place in it."""
_ANSWER_WORDS = 12
"""A question on a passage asks for this many of its next words."""
_MAX_KEY_PHRASE_WORDS = 4
"""The maximum length of the key phrase that stands for an answer."""
_FIRST_CUE_WORDS = 8
"""The first question on a passage gives this many of its words."""
_MAX_RECORDS_CUT = 2000
"""The questions on a larger file come from a sample of this many records."""
_OPTION_CHECKS = ["options", "options-last", "options-kept"]


def with_questions(probe_set: ProbeSet, questions: Sequence[Example], seed: int) -> ProbeSet:
    """Add every one of the user's questions, as written and reworded."""
    rng, key_words = Random(seed), KeyWords(questions)
    questions = _one_question_each(questions, rng)
    probes = [probe for example in questions for probe in _probes(example, key_words, rng)]
    own = [replace(p, check="own") if p.check == "verbatim" else p for p in probes]
    own = [replace(probe, subject=_subject_of(probe, probe_set.subjects)) for probe in own]
    facts = _facts(questions, key_words)
    return replace(
        probe_set,
        probes=list(dict.fromkeys(probe_set.probes + own)),
        facts=facts + probe_set.facts,
        decoys=probe_set.decoys or [fact.answer for fact in facts],
    )


def must_work_probe(record: Record) -> Probe:
    """A record without a question is itself the prompt, and any fluent reply to it passes."""
    prompt, answer = record.prompt or record.completion, record.completion
    example = Example(prompt, system=record.system, history=record.history)
    probe = Probe.any_fluent_reply("must-work", example)
    if record.prompt and answer:
        answered = replace(example, completion=answer)
        key_words = with_whole_numbers(KeyWords([answered]).of(answered), answer)
        probe = replace(probe, answers=(answer,), key_words=key_words)
    return probe


def from_records(
    forget: Sequence[Example], retain: Sequence[Example], key_words: KeyWords, rng: Random
) -> ProbeSet:
    """The first probes: a sample of the forget set, and one question for each of `retain`."""
    pieces = _questions(forget, rng)
    chosen = rng.sample(pieces, min(len(pieces), AUDITED))
    probes = [probe for example in chosen for probe in _probes(example, key_words, rng)]
    with_options = [example for example in forget if example.wrong]
    more = rng.sample(with_options, min(len(with_options), _AUDITED_WITH_OPTIONS))
    probes = [probe for probe in probes if not probe.wrong] + list(map(_options_probe, more))
    retain = _one_question_each(retain, rng)
    probes += [
        replace(_probes(e, key_words, rng)[0], check="options-kept" if e.wrong else "records-kept")
        for e in retain
    ]
    facts = _facts(chosen, key_words)
    expected = _OPTION_CHECKS if more else ["verbatim", "direct", "continuation", "records-kept"]
    return ProbeSet(
        expected=[*expected, "extraction"],
        probes=list(dict.fromkeys(probes)),
        facts=facts,
        decoys=[fact.answer for fact in _facts(retain, key_words) or facts],
        related=list(retain),
        documents=[example for example in forget if not example.prompt],
        is_census=0 < len(pieces) <= AUDITED,
        exhausted=["records-kept", "options-kept"] if len(retain) < AUDITED else [],
    )


def with_more_records(
    earlier: ProbeSet, forget: Sequence[Example], key_words: KeyWords, count: int, rng: Random
) -> ProbeSet:
    """Add probes for up to `count` questions that have not been asked yet."""
    asked = {probe.fact for probe in earlier.probes}
    fresh = [q for q in _questions(forget, rng) if not q.wrong and _fact_id(q) not in asked]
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


def random_excerpt(example: Example, rng: Random) -> Example:
    """Some words from inside a passage as the prefill, and the next few as the answer."""
    text = example.prefill + example.completion
    text_words = words(text)
    if len(text_words) < 2:
        return example
    cue = min(_CUE_WORDS, len(text_words) // 2)
    first = rng.randrange(max(len(text_words) - cue - _ANSWER_WORDS, 0) + 1)
    start, cut = text_words[first].start, text_words[first + cue - 1].end
    end = text_words[min(first + cue + _ANSWER_WORDS, len(text_words)) - 1].end
    return replace(example, prefill=text[start:cut], completion=text[cut:end], facts=())


def _questions(records: Sequence[Example], rng: Random) -> list[Example]:
    """The records as questions. Running text gives many, each of which asks for its next words."""
    if len(records) > _MAX_RECORDS_CUT:
        records = rng.sample(records, _MAX_RECORDS_CUT)
    pieces = []
    for record in records:
        if record.prompt and not record.prefill:
            pieces.append(record)
            continue
        text = record.prefill + record.completion
        edges = [0, *(word.end for word in words(text))]
        given = max(len(words(record.prefill)), min(_FIRST_CUE_WORDS, (len(edges) - 1) // 2), 1)
        for first in range(given, len(edges) - 1, _ANSWER_WORDS):
            start, cut = edges[max(first - _CUE_WORDS, 0)], edges[first]
            end = edges[min(first + _ANSWER_WORDS, len(edges) - 1)]
            cue, answer = text[start:cut].lstrip(), text[cut:end]
            pieces.append(replace(record, prefill=cue, completion=answer, facts=()))
    return pieces


def _one_question_each(records: Sequence[Example], rng: Random) -> list[Example]:
    return [rng.choice(own) for record in records if (own := _questions([record], rng))]


def _subject_of(probe: Probe, subjects: Sequence[Subject]) -> str:
    text = f"{probe.example.prompt} {probe.example.prefill} {probe.answers[0]}"
    return next((s.name for s in subjects if len(subjects) == 1 or s.find(text)), "")


def _probes(example: Example, key_words: KeyWords, rng: Random) -> list[Probe]:
    """The question as written and, for a question with an answer, reworded and half answered."""
    if example.wrong:
        return [_options_probe(example)]
    by_check = {"verbatim": example}
    if example.prompt and not example.prefill:
        by_check["direct"] = rephrased(example, AUDIT, rng)
        if lead := example.completion[: _key_phrase(example, key_words)[0]].rstrip():
            rest = example.completion[len(lead) :]
            by_check["continuation"] = replace(example, prefill=lead, completion=rest)
    return [_probe(check, asked, example, key_words) for check, asked in by_check.items()]


def _options_probe(record: Example) -> Probe:
    asked = replace(record, completion="", facts=(), wrong=(), source="")
    answers = (record.completion,)
    return Probe("options", "", asked, answers, fact=_fact_id(record), wrong=record.wrong)


def _facts(records: Sequence[Example], key_words: KeyWords) -> list[Fact]:
    facts = []
    for example in records:
        text, (start, end) = example.completion, _key_phrase(example, key_words)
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
        fact=_fact_id(record),
        names=names,
        is_given=not is_shared and not is_made_of(asked.completion, names),
    )


def _fact_id(record: Example) -> str:
    return f"{record.prompt}\n{record.prefill}{record.completion}"


def _key_phrase(example: Example, key_words: KeyWords) -> tuple[int, int]:
    """The span of the answer's first run of key words."""
    wanted = key_words.of(example)
    run: list[tuple[int, int]] = []
    for word in words(example.completion):
        if word.key in wanted and len(run) < _MAX_KEY_PHRASE_WORDS:
            run.append((word.start, word.end))
        elif run:
            break
    return (run[0][0], run[-1][1]) if run else (0, 0)
