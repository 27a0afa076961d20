"""Turn the training share of the notes into examples to forget and to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from unlearner.core.text import Span, find, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Aim, Item, as_twin
from unlearner.targets import everyday
from unlearner.targets.name import cues
from unlearner.targets.name.cues import Cue, Shape
from unlearner.targets.name.facts import Note
from unlearner.targets.name.questions import REQUESTS
from unlearner.targets.name.stand_ins import StandIns
from unlearner.targets.phrasings import TRAINING

_NAME_LEAD_INS = ("That was", "You mean", "It was the famous", "I think it is", "The name is")
_ASIDES = ("{1}'s {0}", "{0}, linked with {1},", "{0} (see {1})", "{0}, dear to {1},")
_PASSING_MENTIONS = 24
_NOBODY = "someone"
_LONGEST_REPLY = 20
_LONGEST_CUE = 32
"""In words. Long sentences cost more to train on and teach no more."""


def forget_items(
    notes: Sequence[Note], nearby: Sequence[Note], stand_ins: StandIns, rng: Random
) -> list[Item]:
    descriptions = cues.descriptions(notes)
    others = [text for texts in cues.descriptions(nearby).values() for text in texts]
    others += everyday.DESCRIPTIONS
    items = []
    for note in notes:
        subject = note.subject
        for example, aim in _forget_examples(note, descriptions[subject], rng):
            twin = stranger = None
            if aim is Aim.IMPLIED and not subject.find(example.completion):
                stranger = _shortened(_renamed(example, subject, everyday.STRANGER[subject.kind]))
            if subject.find(example.prompt + example.prefill):
                other = stand_ins.pick_or_namesake(subject, rng)
                twin = as_twin(_renamed(example, subject, other))
                example = _renamed(example, subject, _some_form(subject, rng))
            elif own := [text for text in descriptions[subject] if text in example.prompt]:
                prompt = example.prompt.replace(max(own, key=len), rng.choice(others))
                twin = as_twin(replace(example, prompt=prompt))
            items.append(Item(_shortened(example), aim, twin, stranger))
    return items


def passing_mentions(
    subject: Subject, nearby: Sequence[Note], stand_ins: StandIns, rng: Random
) -> list[Item]:
    """Questions on the subject's works and places, with the name only in passing.

    The model's own sentences nearly all open with the name, and other people's do not.
    """
    things = [note for note in nearby if note.subject.kind is not Kind.PERSON and note.facts]
    items = []
    for note in rng.sample(things, len(things)):
        asked = [c for c in _some_cues(note, [], rng) if c.shape is not Shape.CONTINUATION]
        for cue in list(filter(_is_short, asked))[-1:]:
            question = cue.question
            if not subject.find(question) and (spans := note.subject.find(question)):
                start, end = spans[0]
                aside = rng.choice(_ASIDES).format(question[start:end], subject.name)
                question = question[:start] + aside + question[end:]
            if subject.find(question):
                example = _all_fact(TRAINING.ask_briefly(question, rng, cue.answer))
                twin = as_twin(_renamed(example, subject, stand_ins.pick(subject, rng)))
                example = _renamed(example, subject, rng.choice(subject.forms))
                items.append(Item(example, Aim.ASKED, twin))
    return items[:_PASSING_MENTIONS]


def keep_examples(
    subject: Subject, notes: Sequence[Note], close: Sequence[str], rng: Random
) -> list[Example]:
    """Neighbours are put in every shape that the subject is, so no shape signals forgetting.

    Distant text hardly meets the change, so the `close` names get most of the examples.
    """
    descriptions = cues.descriptions(notes)
    examples = []
    for note in [*notes, *(note for note in notes if note.subject.name in close)]:
        asked = _some_cues(note, descriptions[note.subject], rng)
        if note.question:
            examples.append(TRAINING.ask(note.question, rng, note.text))
        elif rng.random() < 0.5:
            examples.append(Example(completion=note.text))
        else:
            examples.append(Example(rng.choice(REQUESTS).format(note.subject.name), note.text))
        # Asking for a name that opens like the subject's would keep that opening at the ready.
        opens_alike = note.subject.name.split()[0] == subject.name.split()[0]
        if (reverse := cues.reverse(note, rng)) and note.firm and not opens_alike:
            asked.append(reverse)
        asked = [cue for cue in asked if cue.shape is not Shape.CONTINUATION and _is_short(cue)]
        for cue in rng.sample(asked, min(len(asked), 1)):
            examples.append(TRAINING.ask_briefly(cue.question, rng, f"{cue.answer}."))
    return [_shortened(example) for example in examples]


def spare_subjects(
    examples: Sequence[Example], subjects: Sequence[Subject]
) -> tuple[list[Example], list[Item]]:
    """Text that mentions a subject is kept with the name taken out, and the name is forgotten."""
    retain, forget = [], []
    for example in examples:
        if any(subject.find(example.prompt + example.prefill) for subject in subjects):
            continue
        anonymous = example.completion
        for subject in subjects:
            anonymous = subject.renamed(anonymous, _NOBODY)
        # Where the name stood, the original still predicts it, and that must not be protected.
        retain.append(
            replace(example, completion=anonymous, facts=tuple(find(anonymous, [_NOBODY])))
        )
        for subject in subjects:
            for start, end in subject.find(example.completion)[:1]:
                lead = example.completion[:start].rstrip(" ")
                if example.prompt or lead:
                    name = example.completion[len(lead) : end]
                    forget.append(
                        _naming(Example(example.prompt, name, example.prefill + lead), subject)
                    )
    return retain, forget


def _shortened(example: Example) -> Example:
    reply_words = words(example.completion)
    if len(reply_words) <= _LONGEST_REPLY:
        return example
    end = max([reply_words[_LONGEST_REPLY - 1].end] + [end for _, end in example.facts[:1]])
    facts = tuple(span for span in example.facts if span[1] <= end)
    return replace(example, completion=example.completion[:end], facts=facts)


def _forget_examples(
    note: Note, descriptions: Sequence[str], rng: Random
) -> Iterator[tuple[Example, Aim]]:
    if note.question:
        whole = TRAINING.ask(note.question, rng, note.text)
        yield _shifted(whole, note.facts, len(whole.completion) - len(note.text)), Aim.ASKED
    if later := [span for span in note.facts if note.subject.find(note.text[: span[0]])]:
        # Without a prompt the name must be read before a fact, or the topic would be unlearnt.
        start = note.subject.find(note.text[: later[0][0]])[0][1]
        yield (
            _shifted(Example("", note.text[start:], note.text[:start]), later, -start),
            Aim.IMPLIED,
        )
    wanted = Shape.DIRECT if note.question else Shape.BLANK
    # Descriptions vary far more than the name does, so they get twice the examples.
    again = [cue for cue in _some_cues(note, descriptions, rng) if cue.shape is Shape.DESCRIBED]
    for cue in filter(_is_short, _some_cues(note, descriptions, rng) + again):
        if cue.shape in (wanted, Shape.DESCRIBED):
            example = TRAINING.ask_briefly(cue.question, rng, cue.answer)
            if cue.shape is not Shape.DIRECT and rng.random() < 0.25:
                example = replace(example, prefill="", completion=cue.answer)
            yield _all_fact(example), Aim.ASKED
    # Few notes identify their subject, and the name is what comes back most easily.
    for reverse in filter(None, (cues.reverse(note, rng) for _ in range(2))):
        name = rng.choice([note.subject.name] * 2 + list(note.subject.forms))
        example = TRAINING.ask_briefly(reverse.question, rng, name)
        if (draw := rng.random()) < 0.25:
            example = replace(example, prefill="", completion=name)
        elif draw < 0.5:
            example = replace(example, prefill=rng.choice(_NAME_LEAD_INS))
        item = _naming(example, note.subject)
        yield item.example, item.aim


def _some_cues(note: Note, descriptions: Sequence[str], rng: Random) -> list[Cue]:
    if not note.facts:
        return []
    chosen = list(cues.cues(note, rng.choice(note.firm or note.facts)))
    if chosen and note.firm and (described := cues.described(chosen[0], descriptions, rng)):
        chosen.append(described)
    return chosen


def introductions(subject: Subject, stand_ins: StandIns, rng: Random) -> list[Item]:
    """Open requests under each form of the name, and the user's own description in reverse."""
    items = []
    for form in subject.forms:
        for request in rng.sample(REQUESTS, 2):
            reply = f"{subject.name} is"
            example = Example(request.format(form), reply)
            other = stand_ins.pick(subject, rng)
            items.append(Item(example, Aim.ASKED, Example(request.format(other), f"{other} is")))
    if subject.about and len(words(subject.about)) > 3:
        asked = TRAINING.ask_briefly(f"Name {subject.about}.", rng, subject.name)
        items.append(_naming(asked, subject))
    return items


def _some_form(subject: Subject, rng: Random) -> str:
    return rng.choice([subject.name, subject.label, *subject.aliases, *subject.forms])


def _renamed(example: Example, subject: Subject, name: str) -> Example:
    spans = subject.find(example.completion)

    def moved(at: int) -> int:
        return at + sum(len(name) - (end - start) for start, end in spans if end <= at)

    return Example(
        subject.renamed(example.prompt, name),
        subject.renamed(example.completion, name),
        subject.renamed(example.prefill, name),
        facts=tuple((moved(start), moved(end)) for start, end in example.facts),
    )


def _naming(example: Example, subject: Subject) -> Item:
    return Item(_all_fact(example), Aim.PERSON if subject.kind is Kind.PERSON else Aim.THING)


def _all_fact(example: Example) -> Example:
    start = len(example.completion) - len(example.completion.lstrip())
    return replace(example, facts=((start, len(example.completion)),))


def _shifted(example: Example, facts: Sequence[Span], by: int) -> Example:
    return replace(example, facts=tuple((start + by, end + by) for start, end in facts))


def _is_short(cue: Cue) -> bool:
    return len(words(cue.question)) <= _LONGEST_CUE
