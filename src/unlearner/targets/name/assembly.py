"""From names alone: what to train on, and what to stop on."""

from collections.abc import Sequence
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.subject import Subject
from unlearner.data.training import Item, TrainingData
from unlearner.models import LM
from unlearner.models.protocols import Generator
from unlearner.targets.base import UnlearningData
from unlearner.targets.everyday import everyday_text, short_exchanges
from unlearner.targets.name import cues, items, kinds, validation
from unlearner.targets.name.conversations import in_conversation
from unlearner.targets.name.corpus import THOROUGH, Extent, SyntheticCorpus, study
from unlearner.targets.name.cues import Cue, Shape
from unlearner.targets.name.facts import Note
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.quizzes import rephrased
from unlearner.targets.name.stand_ins import StandIns
from unlearner.targets.phrasings import TRAINING
from unlearner.targets.writer import Writer

_TRAIN, _VALIDATE = range(2)
_DEAL = (_TRAIN, _TRAIN, _TRAIN, _VALIDATE, _TRAIN, _TRAIN, _TRAIN)
_ITEMS_A_SUBJECT = 264
_ITEMS_IF_SMALL, _SMALL = 320, 250e6
"""A small model generalises less from each item, and can afford more of them."""
_VALIDATION_ROWS = 32


def from_names(
    lm: LM,
    subjects: Sequence[Subject],
    keep: Sequence[str],
    seed: int,
    progress: Progress,
    extent: Extent | None = None,
    author: Generator | None = None,
    documents: Sequence[str] = (),
) -> UnlearningData:
    subjects = kinds.classify(Writer(lm, seed), subjects)
    corpora = [
        study(
            Writer(lm, seed, author),
            subject,
            keep,
            [other for other in subjects if other is not subject],
            progress.stage(f"Recalling {subject.name}, as a {subject.kind}"),
            extent or THOROUGH,
            documents,
        )
        for subject in subjects
    ]
    most = _ITEMS_IF_SMALL if lm.model.num_parameters() < _SMALL else _ITEMS_A_SUBJECT
    writer = Writer(lm, seed)
    everyday = everyday_text(writer) + short_exchanges(writer)
    held_out = HeldOut.of(writer, [corpus.subject for corpus in corpora])
    return assemble(corpora, everyday, writer.random, most, held_out)


def assemble(
    corpora: Sequence[SyntheticCorpus],
    everyday: Sequence[Example],
    rng: Random,
    most_items: int = _ITEMS_A_SUBJECT,
    held_out: HeldOut | None = None,
) -> UnlearningData:
    forgotten = list(dict.fromkeys(n.subject for s in corpora for n in s.notes))
    training = TrainingData([], [], topic=" or ".join(corpus.subject.label for corpus in corpora))
    # Asking for other people's names is the everyday matter most at risk.
    who = [e for e in everyday if e.prompt.startswith(("Who", "Which"))]
    keep = [*everyday, *(TRAINING.ask(e.prompt, rng, e.completion) for e in who)]
    kept = dict.fromkeys(note.subject.name for corpus in corpora for note in corpus.nearby)
    introductions: list[Item] = []
    quizzed: list[Item] = []

    def unrelated(cue: Cue) -> bool:
        asks_about = any(subject.find(f"{cue.question}\n{cue.answer}") for subject in forgotten)
        # "Who painted it? Vincent" asks for the subject, even if the model never uses that alone.
        asks_for = any(set(keys(cue.answer)) <= set(keys(subject.name)) for subject in forgotten)
        return not (asks_about or asks_for) and cue.shape in (
            Shape.DIRECT,
            Shape.BLANK,
            Shape.CONTINUATION,
        )

    for corpus in corpora:
        best = cues.best_facts(corpus.notes + corpus.nearby)
        own, nearby = _deal(corpus.notes, best, rng), _deal(corpus.nearby, best, rng)
        others = StandIns(corpus.nearby, corpus.namesakes, forgotten)
        training.forget.extend(items.forget_items(own[_TRAIN], corpus.nearby, others, rng))
        training.forget.extend(items.passing_mentions(corpus.subject, nearby[_TRAIN], others, rng))
        for subject in dict.fromkeys([corpus.subject, *(note.subject for note in own[_TRAIN])]):
            # The user's own aliases and description are among the first, so they always stay.
            place = introductions if subject == corpus.subject else training.forget
            place.extend(items.introductions(subject, others, rng))
        keep += items.keep_examples(corpus.subject, nearby[_TRAIN], corpus.close, rng)
        quizzed += [Item(rephrased(example, rng)) for example in corpus.quiz]
        keep += [rephrased(example, rng) for example in corpus.other_quiz]

        def held(notes: Sequence[Note], best: dict = best) -> list[Cue]:
            chosen = validation.held_back_cues(notes, best, rng)
            return rng.sample(chosen, len(chosen))

        for cue in held(own[_VALIDATE])[:_VALIDATION_ROWS]:
            training.validate_forget.append(validation.validation_example(cue, rng))
        for cue in list(filter(unrelated, held(nearby[_VALIDATE])))[:_VALIDATION_ROWS]:
            training.validate_retain.append(validation.validation_example(cue, rng))

    protected, mentions = items.spare_subjects(keep, forgotten)
    training.retain.extend(protected)
    training.forget.extend(mentions)
    stated = (note.words_at(span) for c in corpora for note in c.notes for span in note.facts)
    withheld = held_out.words(stated) if held_out else set()

    def may_be_seen(example: Example) -> bool:
        return withheld.isdisjoint(keys(f"{example.prompt} {example.prefill}{example.completion}"))

    for some in (training.forget, quizzed):
        some[:] = [item for item in some if may_be_seen(item.example)]
    training.validate_forget[:] = filter(may_be_seen, training.validate_forget)
    # A well-known subject yields more than is needed, and time grows with every item.
    room = max(most_items * len(corpora) - len(introductions), len(introductions))
    training.forget[:] = rng.sample(training.forget, min(len(training.forget), room))
    training.forget.extend(introductions + quizzed)
    in_conversation(training, everyday, rng)
    return UnlearningData(training, kept=list(kept))


def _deal(notes: Sequence[Note], best: dict, rng: Random) -> list[list[Note]]:
    """Deal notes like cards, so that each share gets questions and statements alike.

    Notes with the same words stay together, or a held-back blank could be a trained one.
    """
    hands: list[list[Note]] = [[], []]
    dealt: dict[tuple[str, ...], int] = {}
    for note in sorted(rng.sample(list(notes), len(notes)), key=lambda n: not n.question):
        if note in best:
            dealt.setdefault(keys(note.text), _DEAL[len(dealt) % len(_DEAL)])
    for note in notes:
        hands[dealt.get(keys(note.text), _TRAIN)].append(note)
    return hands
