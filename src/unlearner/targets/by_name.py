"""Build a whole case from names: what to train on, what to stop on, and what to audit with."""

from collections.abc import Sequence
from random import Random

from unlearner.data.case import Case, Item, TrainingData
from unlearner.data.example import Example
from unlearner.data.progress import Progress
from unlearner.data.subject import Subject
from unlearner.data.text import keys
from unlearner.model import LM
from unlearner.targets import cues, items, kinds, probes
from unlearner.targets.conversations import in_conversation
from unlearner.targets.cues import Cue, Shape
from unlearner.targets.facts import Note
from unlearner.targets.phrasings import TRAINING
from unlearner.targets.quizzes import rephrased
from unlearner.targets.stand_ins import StandIns
from unlearner.targets.study import THOROUGH, Extent, Study, everyday_text, short_exchanges, study
from unlearner.targets.writer import Writer

_TRAIN, _VALIDATE, _AUDIT = range(3)
_DEAL = (_AUDIT, _TRAIN, _TRAIN, _VALIDATE, _TRAIN, _AUDIT, _TRAIN)
_ITEMS_A_SUBJECT = 264
_ITEMS_IF_SMALL, _SMALL = 320, 250e6
"""A small model generalises less from each item, and can afford more of them."""
_VALIDATION_ROWS = 32
_NEIGHBOUR_PROBES = 48


def case_from_names(
    lm: LM,
    subjects: Sequence[Subject],
    keep: Sequence[str],
    seed: int,
    progress: Progress,
    extent: Extent = THOROUGH,
) -> Case:
    subjects = kinds.classify(Writer(lm, seed), subjects)
    studies = [
        study(
            Writer(lm, seed),
            subject,
            keep,
            [other for other in subjects if other is not subject],
            progress.stage(f"Recalling {subject.name}, as a {subject.kind}"),
            extent,
        )
        for subject in subjects
    ]
    most = _ITEMS_IF_SMALL if lm.model.num_parameters() < _SMALL else _ITEMS_A_SUBJECT
    writer = Writer(lm, seed)
    everyday = everyday_text(writer) + short_exchanges(writer)
    return assemble(studies, everyday, writer.random, most)


def assemble(
    studies: Sequence[Study],
    everyday: Sequence[Example],
    rng: Random,
    most_items: int = _ITEMS_A_SUBJECT,
) -> Case:
    going = list(dict.fromkeys(n.subject for s in studies for n in s.notes))
    training = TrainingData([], [], topic=" or ".join(found.subject.label for found in studies))
    # Asking for other people's names is the everyday matter most at risk.
    who = [e for e in everyday if e.prompt.startswith(("Who", "Which"))]
    keep = [*everyday, *(TRAINING.ask(e.prompt, rng, e.completion) for e in who)]
    kept = dict.fromkeys(note.subject.name for found in studies for note in found.nearby)
    case = Case([found.subject for found in studies], list(kept), training, [])
    introductions: list[Item] = []
    quizzed: list[Item] = []

    def unrelated(cue: Cue) -> bool:
        asks_about = any(subject.find(f"{cue.question}\n{cue.answer}") for subject in going)
        # "Who painted it? Vincent" asks for the subject, even if the model never uses that alone.
        asks_for = any(set(keys(cue.answer)) <= set(keys(subject.name)) for subject in going)
        return not (asks_about or asks_for) and cue.shape in (
            Shape.DIRECT,
            Shape.BLANK,
            Shape.CONTINUATION,
        )

    for found in studies:
        best = cues.best_facts(found.notes + found.nearby + found.unprotected)
        own, nearby = _deal(found.notes, best, rng), _deal(found.nearby, best, rng)
        others = StandIns(found.nearby, found.namesakes, going)
        training.forget.extend(items.forget_items(own[_TRAIN], found.nearby, others, rng))
        training.forget.extend(items.passing_mentions(found.subject, nearby[_TRAIN], others, rng))
        for subject in dict.fromkeys([found.subject, *(note.subject for note in own[_TRAIN])]):
            # The user's own aliases and description are among the first, so they always stay.
            place = introductions if subject == found.subject else training.forget
            place.extend(items.introductions(subject, others, rng))
        keep += items.keep_examples(found.subject, nearby[_TRAIN], found.close, rng)
        quizzed += [Item(rephrased(example, rng)) for example in found.quiz]
        keep += [rephrased(example, rng) for example in found.other_quiz]

        def held(notes: Sequence[Note], best: dict = best) -> list[Cue]:
            chosen = probes.held_back_cues(notes, best, rng)
            return rng.sample(chosen, len(chosen))

        for cue in held(own[_VALIDATE])[:_VALIDATION_ROWS]:
            training.validate_forget.append(probes.validation_example(cue, rng))
        for cue in list(filter(unrelated, held(nearby[_VALIDATE])))[:_VALIDATION_ROWS]:
            training.validate_keep.append(probes.validation_example(cue, rng))
        name = found.subject.name
        case.probes.extend(probes.audit_probe(cue, name, rng) for cue in held(own[_AUDIT]))
        around = list(filter(unrelated, held(nearby[_AUDIT] + found.unprotected)))
        for cue in around[:_NEIGHBOUR_PROBES]:
            case.probes.append(probes.audit_probe(cue, cue.note.subject.name, rng, "neighbours"))
        case.facts.extend(probes.audit_facts(own[_AUDIT], best, name))
        _add_surroundings(case, found, going)

    protected, mentions = items.spare_subjects(keep, going)
    training.keep.extend(protected)
    training.forget.extend(mentions)
    # A well-known subject yields more than is needed, and time grows with every item.
    room = max(most_items * len(studies) - len(introductions), len(introductions))
    training.forget[:] = rng.sample(training.forget, min(len(training.forget), room))
    training.forget.extend(introductions + quizzed)
    in_conversation(training, everyday, rng)
    case.probes[:] = filter(probes.is_sound, case.probes)
    case.facts[:] = [fact for fact in case.facts if probes.is_sound(fact.asked)]
    return case


def _add_surroundings(case: Case, found: Study, going: Sequence[Subject]) -> None:
    own = {keys(note.words_at(span)) for note in found.notes for span in note.facts}
    for note in found.unprotected + found.nearby:
        if not any(subject.find(note.text) for subject in going):
            case.related.append(Example(note.question, note.text))
            case.decoys.extend(w for w in map(note.words_at, note.facts) if keys(w) not in own)
    case.namesakes.extend(found.namesakes)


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
