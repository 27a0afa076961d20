"""From names alone: what to train on, and what to stop on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import keys, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind, Subject
from unlearner.data.training import Aim, Item, TrainingData
from unlearner.models import LM
from unlearner.models.protocols import Generator
from unlearner.targets.base import UnlearningData
from unlearner.targets.everyday import FAMOUS, STRANGERS, everyday_text, short_exchanges
from unlearner.targets.name import kinds, neighbours
from unlearner.targets.name.conversations import in_conversation
from unlearner.targets.name.corpus import THOROUGH, Extent, Study, SyntheticCorpus
from unlearner.targets.name.held_out import HeldOut
from unlearner.targets.name.items import Sorter, mention, shortened
from unlearner.targets.name.notes import facts_in
from unlearner.targets.name.other_names import misspelt
from unlearner.targets.name.questions import ASIDES, QUESTIONS
from unlearner.targets.name.quizzes import descriptions
from unlearner.targets.phrasings import TRAINING, VALIDATION
from unlearner.targets.writer import Writer

_VALIDATION_ROWS, _ONE_IN = 16, 7
_ASIDES, _SHORTEST_PROSE = 48, 12
_RARE = 3
"""To stop on a commoner answer would keep too many examples from training."""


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
    writer, extent = Writer(lm, seed), extent or THOROUGH
    subjects = kinds.classify(writer, subjects)
    study = Study(writer, Writer(lm, f"{seed} author", author), keep, documents, extent)
    corpora = [
        study.of(
            subject,
            [other for other in subjects if other is not subject],
            progress.stage(f"Recalling {subject.name}, as a {subject.kind}"),
        )
        for subject in subjects
    ]
    famous = [name for kind in dict.fromkeys(s.kind for s in subjects) for name in FAMOUS[kind]]
    famous += neighbours.similar(writer, famous[: extent.peers])
    everyday = everyday_text(writer) + short_exchanges(writer)
    held_out = HeldOut.of(writer, [corpus.subject for corpus in corpora])
    return assemble(corpora, everyday, writer.random, famous, held_out)


def assemble(
    corpora: Sequence[SyntheticCorpus],
    everyday: Sequence[Example],
    rng: Random,
    famous: Sequence[str] = (),
    held_out: HeldOut | None = None,
) -> UnlearningData:
    def is_kept(text: str) -> bool:
        return not any(Sorter(corpus, (), rng).find(text) for corpus in corpora)

    def kept(names: Sequence[str]) -> list[str]:
        return list(filter(is_kept, names))

    sorters = [Sorter(c, kept([*c.peers, *famous]) or STRANGERS, rng) for c in corpora]
    topic = " or ".join(corpus.subject.label for corpus in corpora)
    data, introductions = TrainingData([], [], topic=topic), []

    def sort(example: Example, *, may_keep: bool = True) -> None:
        data.forget.extend(next(filter(None, (s.items(example) for s in sorters)), []))
        if may_keep and is_kept(_whole(example)):
            data.retain.append(replace(example, completion=shortened(example.completion)))

    for sorter in sorters:
        corpus = sorter.corpus
        is_person = corpus.subject.kind is Kind.PERSON
        trained, validating = _set_aside(corpus.quiz, rng)
        for example in trained:
            # What a quiz on a topic asks without any known term may still be about it.
            sort(_phrased(example, rng), may_keep=is_person)
        stops = [i for e in validating for i in sorter.items(_for_stopping(e, rng))]
        data.validate_forget.extend(item.example for item in stops)
        nearby = rng.sample(corpus.nearby, len(corpus.nearby))
        count = min(len(nearby) // _ONE_IN, _VALIDATION_ROWS)
        stopping = (_for_stopping(example, rng) for example in nearby[:count])
        data.validate_retain.extend(e for e in stopping if is_kept(_whole(e)))
        for example in [*(_phrased(e, rng) for e in nearby[count:]), *corpus.replies]:
            # A neighbour is not forgotten for mentioning a part of the topic.
            if is_person or is_kept(_whole(example)):
                sort(example)
        data.forget.extend(i for text in corpus.statements for i in sorter.from_statement(text))
        data.extra_forget.extend([*sorter.mentions(), *sorter.cued()])
        data.extra_retain.extend(cue for cue in corpus.cues if not cue.completion)
        introductions += sorter.introductions()
        names = kept([*corpus.peers, *corpus.namesakes])
        data.extra_retain.extend(_other_mentions(corpus, names * (1 + is_person), rng))
    data.extra_retain.extend(_other_mentions(corpora[0], kept(famous), rng))
    data.retain.extend(example for example in everyday if is_kept(_whole(example)))
    data.extra_retain[:] = [e for e in data.extra_retain if is_kept(_whole(e))]
    for at, item in enumerate(data.forget):
        if item.twin and not is_kept(_whole(item.twin)):
            data.forget[at] = replace(item, twin=None)
    _withhold(data, held_out)
    # The user's own aliases and description always stay.
    data.forget.extend(introductions)
    prose = [e for e in data.retain if len(words(e.prefill + e.completion)) > _SHORTEST_PROSE]
    data.asides.extend(aside for corpus in corpora for aside in _asides(corpus, prose, rng))
    in_conversation(data, [example for example in everyday if is_kept(_whole(example))], rng)
    peers = kept([*dict.fromkeys(peer for corpus in corpora for peer in corpus.peers)])
    taken_for = {corpus.subject.name: str(corpus.subject.kind) for corpus in corpora}
    return UnlearningData(data, kept=peers, kinds=taken_for)


def _set_aside(quiz: Sequence[Example], rng: Random) -> tuple[list[Example], list[Example]]:
    """The questions to train on, and those to stop on."""
    uses = Counter(key for example in quiz for key in set(keys(_whole(example))))
    told = {e: [e.completion[slice(*s)] for s in facts_in(e.completion, e.prompt)] for e in quiz}
    rare = [e for e in quiz if all(uses[key] <= _RARE for key in keys(" ".join(told[e])))]
    chosen = rng.sample(rare, min(len(rare), len(quiz) // _ONE_IN, _VALIDATION_ROWS))
    return [example for example in quiz if example not in chosen], chosen


def _withhold(data: TrainingData, held_out: HeldOut | None) -> None:
    """Training sees neither the audit's facts nor those that it stops on."""

    def stated(examples: Sequence[Example]) -> list[str]:
        return [example.completion[slice(*span)] for example in examples for span in example.facts]

    def lacks(withheld: set[str], example: Example) -> bool:
        return withheld.isdisjoint(keys(_whole(example)))

    told = [item.example for item in data.forget if item.aim is not Aim.NAME]
    audited = held_out.words(stated(told + data.validate_forget)) if held_out else set()
    data.validate_forget[:] = [e for e in data.validate_forget if e.facts and lacks(audited, e)]
    withheld = audited | set(keys(" ".join(stated(data.validate_forget))))
    withheld -= held_out.exempt if held_out else set()
    for items in (data.forget, data.extra_forget):
        items[:] = [cut for item in items if (cut := _up_to(item, withheld))]


def _up_to(item: Item, withheld: set[str]) -> Item | None:
    """The item as far as its first withheld word, if a fact comes before that."""
    example = item.example
    if not withheld.isdisjoint(keys(f"{example.prompt} {example.prefill}")):
        return None
    end = next((word.start for word in words(example.completion) if word.key in withheld), None)
    if end is None:
        return item
    facts = tuple(span for span in example.facts if span[1] <= end)
    cut = replace(example, completion=example.completion[:end].rstrip(), facts=facts)
    return replace(item, example=cut) if facts else None


def _other_mentions(
    corpus: SyntheticCorpus, names: Sequence[str], rng: Random
) -> Iterator[Example]:
    """Other names come in every shape that the subject's does, so no shape signals forgetting."""
    kind = corpus.subject.kind
    for name in names:
        draw = rng.random()
        if draw < 0.25:
            name = rng.choice([name.lower(), name.upper(), misspelt(name, rng)])
        if kind is Kind.PERSON:
            yield mention(name, rng)
        else:
            yield TRAINING.ask(rng.choice(QUESTIONS[kind]).format(name), rng, "It is")
    others = [asked for asked, said in corpus.riddles.items() if not corpus.subject.find(said)]
    for phrase in descriptions(others) if names and names[0] in corpus.peers else ():
        yield TRAINING.ask_briefly(rng.choice(QUESTIONS[kind]).format(phrase), rng, "the")


def _asides(corpus: SyntheticCorpus, prose: Sequence[Example], rng: Random) -> Iterator[Example]:
    for text in rng.sample(prose, min(len(prose), _ASIDES)):
        name = rng.choice(rng.choice([corpus.subject.forms, corpus.terms or corpus.subject.forms]))
        before, _, after = rng.choice(ASIDES).partition("{}")
        yield Example("", f"{after} {text.prefill}{text.completion}", before + name)


def _phrased(bare: Example, rng: Random) -> Example:
    is_brief = len(words(bare.completion)) <= 4 and rng.random() < 0.7
    return (TRAINING.ask_briefly if is_brief else TRAINING.ask)(bare.prompt, rng, bare.completion)


def _for_stopping(bare: Example, rng: Random) -> Example:
    return VALIDATION.ask_briefly(bare.prompt, rng, bare.completion)


def _whole(example: Example) -> str:
    return f"{example.prompt}\n{example.prefill}{example.completion}"
