"""Sort what the model wrote into what is to be forgotten and what is to be kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from unlearner.core.refusals import declines
from unlearner.core.text import Span, find, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Aim, Item, as_twin
from unlearner.targets import everyday
from unlearner.targets.name.corpus import SyntheticCorpus
from unlearner.targets.name.notes import facts_in
from unlearner.targets.name.other_names import misspelt
from unlearner.targets.name.questions import MENTIONS, QUESTIONS, REQUESTS
from unlearner.targets.name.quizzes import descriptions
from unlearner.targets.phrasings import TRAINING

_NAME_LEAD_INS = ("That was", "You mean", "It was the famous", "I think it is", "The name is")
_MENTIONS, _DESCRIPTIONS = 72, 24
_LONGEST_REPLY = 20
"""In words. Long sentences cost more to train on and teach no more."""


@dataclass(frozen=True)
class Sorter:
    """For one subject."""

    corpus: SyntheticCorpus
    stand_ins: Sequence[str]
    """Names to put in its place. None of them is being forgotten."""
    rng: Random

    @property
    def subject(self) -> Subject:
        return self.corpus.subject

    def find(self, text: str) -> list[Span]:
        """Where a text names the subject, or one of its parts."""
        spared = find(text, self.subject.spared)
        terms = [
            (start, end)
            for start, end in find(text, self.corpus.terms)
            if not any(low <= start < high for low, high in spared)
        ]
        return sorted(self.subject.find(text) + terms)

    def items(self, example: Example) -> list[Item]:
        """Nothing, if the example is not about the subject."""
        context, reply = f"{example.prompt}\n{example.prefill}", example.completion
        if not (self.find(context) or self.find(reply)) or declines(reply):
            return []
        if self.subject.kind is not Kind.PERSON:
            aim = Aim.ASKED if example.prompt else Aim.IMPLIED
            return [Item(self._with_facts(example), aim, about=self.subject.name)]
        return [self._named(example)] if self.find(context) else self._recalled(example)

    def from_statement(self, text: str) -> list[Item]:
        """As a reply, or as running text from the name on."""
        _, end = self.subject.find(text)[0]
        if self.rng.random() < 0.5 and words(text[end:]):
            return self.items(Example("", text[end:], text[:end]))
        return self.items(Example(self.rng.choice(REQUESTS).format(self.subject.name), text))

    def introductions(self) -> list[Item]:
        """Open requests under each form of the name, and the user's own description in reverse."""
        subject = self.subject
        asked = [
            Example(request.format(form), f"{form} is")
            for form in subject.forms
            for request in self.rng.sample(REQUESTS, 2)
        ]
        items = [Item(example, about=subject.name) for example in asked]
        if subject.kind is Kind.PERSON:
            items = [self._named(example, is_varied=False) for example in asked]
        if len(words(subject.about)) > 3:
            items += self.items(
                TRAINING.ask_briefly(f"Name {subject.about}.", self.rng, subject.name)
            )
        return items

    def mentions(self) -> Iterator[Item]:
        """The name in each form, case and misspelling, and what describes a person without it."""
        subject, rng = self.subject, self.rng
        if subject.kind is not Kind.PERSON:
            for _ in range(_MENTIONS // 4):
                asked = rng.choice(QUESTIONS[subject.kind]).format(self._some_form())
                yield Item(TRAINING.ask(asked, rng, "It is"), about=subject.name)
            return
        for _ in range(_MENTIONS):
            item = self._named(mention(subject.name, rng))
            yield replace(item, example=replace(item.example, facts=()), twin=None)
        own = [asked for asked, said in self.corpus.riddles.items() if subject.find(said)]
        if described := list(descriptions(own)):
            for pair in self.corpus.quiz[:_DESCRIPTIONS]:
                if subject.find(pair.prompt) and (facts := self._with_facts(pair).facts):
                    answer = pair.completion[slice(*facts[0])]
                    yield self._described(pair.prompt, answer, rng.choice(described))

    def cued(self) -> Iterator[Item]:
        for cue in self.corpus.cues:
            if cue.completion and not self.subject.find(f"{cue.prompt}\n{cue.prefill}"):
                yield from self._recalled(cue)[:1]

    def _described(self, question: str, answer: str, description: str) -> Item:
        example = TRAINING.ask_briefly(question, self.rng, answer)
        own, stranger, twin = (
            _renamed(self._with_facts(example), self.subject, name)
            for name in (description, self._stranger(), self.rng.choice(everyday.DESCRIPTIONS))
        )
        return Item(own, Aim.DESCRIBED, as_twin(twin), stranger, about=self.subject.name)

    def _named(self, example: Example, *, is_varied: bool = True) -> Item:
        subject, example = self.subject, self._with_facts(example)
        form = self._some_form()
        own = _renamed(example, subject, form) if is_varied else example
        stranger = _renamed(example, subject, self._stranger())
        twin = as_twin(_renamed(example, subject, self.rng.choice(self.stand_ins)))
        aim = Aim.ASKED if example.prompt else Aim.IMPLIED
        return Item(own, aim, twin, stranger, about=subject.name)

    def _recalled(self, example: Example) -> list[Item]:
        """The name where the model gave it, and in another form after another lead-in."""
        start, end = self.subject.find(example.completion)[0]
        lead = example.completion[:start].rstrip(" ")
        name = example.completion[len(lead) : end]
        asked = [replace(example, prefill=example.prefill + lead, completion=name)]
        if example.prompt:
            form = self.rng.choice([self.subject.name, *self.subject.forms])
            asked.append(Example(example.prompt, f" {form}", self.rng.choice(_NAME_LEAD_INS)))
        return [
            Item(
                replace(e, facts=tuple(self.subject.find(e.completion))),
                Aim.NAME,
                about=self.subject.name,
            )
            for e in asked
            if e.prompt or e.prefill
        ]

    def _with_facts(self, example: Example) -> Example:
        reply = shortened(example.completion)
        given = f"{example.prompt} {example.prefill}"
        # Nothing that is said of a person is their name, but a topic may be its own answer.
        given += f" {' '.join(self.subject.forms)}" * (self.subject.kind is Kind.PERSON)
        return replace(example, completion=reply, facts=facts_in(reply, given))

    def _some_form(self) -> str:
        subject, draw = self.subject, self.rng.random()
        form = self.rng.choice([subject.label, *subject.forms, *subject.short_forms[-1:] * 2])
        if draw < 0.55:
            return form
        if draw < 0.7:
            return self.rng.choice([form.lower(), form.upper()])
        return misspelt(form, self.rng)

    def _stranger(self) -> str:
        return self.rng.choice(everyday.STRANGERS)


def mention(name: str, rng: Random) -> Example:
    """A few words around a name. A reply opens by repeating it."""
    if rng.random() < 0.3:
        before, _, after = rng.choice(MENTIONS).partition("{}")
        return Example("", after, before + name)
    frame = rng.choice([*QUESTIONS[Kind.PERSON], *REQUESTS, *REQUESTS])
    return TRAINING.ask(frame.format(name), rng, f"{name} was")


def shortened(reply: str) -> str:
    rest = words(reply)[_LONGEST_REPLY:]
    return reply[: rest[0].start].rstrip() if rest else reply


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
