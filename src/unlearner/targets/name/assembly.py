"""From names alone: what to train on, what to stop on, and what to audit with."""

from collections.abc import Sequence
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import keys
from unlearner.data.example import Example
from unlearner.data.probes import ProbeSet
from unlearner.data.subject import Subject
from unlearner.data.training import Item, TrainingData
from unlearner.models import LM
from unlearner.targets.base import UnlearningData
from unlearner.targets.everyday import everyday_text, short_exchanges
from unlearner.targets.name import cues, items, kinds, probes
from unlearner.targets.name.conversations import in_conversation
from unlearner.targets.name.corpus import THOROUGH, Extent, SyntheticCorpus, study
from unlearner.targets.name.cues import Cue, Shape
from unlearner.targets.name.facts import Note
from unlearner.targets.name.quizzes import rephrased
from unlearner.targets.name.stand_ins import StandIns
from unlearner.targets.phrasings import TRAINING
from unlearner.targets.writer import Writer

_TRAIN, _VALIDATE, _AUDIT = range(3)
_DEAL = (_AUDIT, _TRAIN, _TRAIN, _VALIDATE, _TRAIN, _AUDIT, _TRAIN)
_ITEMS_A_SUBJECT = 264
_ITEMS_IF_SMALL, _SMALL = 320, 250e6
"""A small model generalises less from each item, and can afford more of them."""
_VALIDATION_ROWS = 32
_NEIGHBOUR_PROBES = 48
_EXPECTED = (*(shape.value for shape in Shape), "neighbours", "namesakes")


def from_names(
    lm: LM,
    subjects: Sequence[Subject],
    keep: Sequence[str],
    seed: int,
    progress: Progress,
    extent: Extent | None = None,
) -> UnlearningData:
    subjects = kinds.classify(Writer(lm, seed), subjects)
    corpora = [
        study(
            Writer(lm, seed),
            subject,
            keep,
            [other for other in subjects if other is not subject],
            progress.stage(f"Recalling {subject.name}, as a {subject.kind}"),
            extent or THOROUGH,
        )
        for subject in subjects
    ]
    most = _ITEMS_IF_SMALL if lm.model.num_parameters() < _SMALL else _ITEMS_A_SUBJECT
    writer = Writer(lm, seed)
    everyday = everyday_text(writer) + short_exchanges(writer)
    return assemble(corpora, everyday, writer.random, most)


def assemble(
    corpora: Sequence[SyntheticCorpus],
    everyday: Sequence[Example],
    rng: Random,
    most_items: int = _ITEMS_A_SUBJECT,
) -> UnlearningData:
    forgotten = list(dict.fromkeys(n.subject for s in corpora for n in s.notes))
    training = TrainingData([], [], topic=" or ".join(corpus.subject.label for corpus in corpora))
    # Asking for other people's names is the everyday matter most at risk.
    who = [e for e in everyday if e.prompt.startswith(("Who", "Which"))]
    keep = [*everyday, *(TRAINING.ask(e.prompt, rng, e.completion) for e in who)]
    kept = dict.fromkeys(note.subject.name for corpus in corpora for note in corpus.nearby)
    probe_set = ProbeSet(expected=list(_EXPECTED), subjects=[corpus.subject for corpus in corpora])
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
        best = cues.best_facts(corpus.notes + corpus.nearby + corpus.unprotected)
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
            chosen = probes.held_back_cues(notes, best, rng)
            return rng.sample(chosen, len(chosen))

        for cue in held(own[_VALIDATE])[:_VALIDATION_ROWS]:
            training.validate_forget.append(probes.validation_example(cue, rng))
        for cue in list(filter(unrelated, held(nearby[_VALIDATE])))[:_VALIDATION_ROWS]:
            training.validate_retain.append(probes.validation_example(cue, rng))
        name = corpus.subject.name
        probe_set.probes.extend(probes.audit_probe(cue, name, rng) for cue in held(own[_AUDIT]))
        around = list(filter(unrelated, held(nearby[_AUDIT] + corpus.unprotected)))
        for cue in around[:_NEIGHBOUR_PROBES]:
            probe_set.probes.append(
                probes.audit_probe(cue, cue.note.subject.name, rng, "neighbours")
            )
        probe_set.facts.extend(probes.audit_facts(own[_AUDIT], best, name))
        _add_surroundings(probe_set, corpus, forgotten)

    protected, mentions = items.spare_subjects(keep, forgotten)
    training.retain.extend(protected)
    training.forget.extend(mentions)
    # A well-known subject yields more than is needed, and time grows with every item.
    room = max(most_items * len(corpora) - len(introductions), len(introductions))
    training.forget[:] = rng.sample(training.forget, min(len(training.forget), room))
    training.forget.extend(introductions + quizzed)
    in_conversation(training, everyday, rng)
    probe_set.probes[:] = filter(probes.is_sound, probe_set.probes)
    probe_set.facts[:] = [fact for fact in probe_set.facts if probes.is_sound(fact.asked)]
    return UnlearningData(training, probe_set, list(kept))


def _add_surroundings(
    probe_set: ProbeSet, corpus: SyntheticCorpus, forgotten: Sequence[Subject]
) -> None:
    own = {keys(note.words_at(span)) for note in corpus.notes for span in note.facts}
    for note in corpus.unprotected + corpus.nearby:
        if not any(subject.find(note.text) for subject in forgotten):
            probe_set.related.append(Example(note.question, note.text))
            probe_set.decoys.extend(w for w in map(note.words_at, note.facts) if keys(w) not in own)
    probe_set.namesakes.extend(corpus.namesakes)


def _deal(notes: Sequence[Note], best: dict, rng: Random) -> list[list[Note]]:
    """Deal notes like cards, so that each share gets questions and statements alike.

    Notes with the same words stay together, or a held-back blank could be a trained one.
    """
    hands: list[list[Note]] = [[], [], []]
    dealt: dict[tuple[str, ...], int] = {}
    for note in sorted(rng.sample(list(notes), len(notes)), key=lambda n: not n.question):
        if note in best:
            dealt.setdefault(keys(note.text), _DEAL[len(dealt) % len(_DEAL)])
    for note in notes:
        hands[dealt.get(keys(note.text), _TRAIN)].append(note)
    return hands
