"""Turn records into training data, validation examples and the audit's probes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import STOP_WORDS, find, keys, proper_names, substitute, words
from unlearner.data.example import Example
from unlearner.data.subject import SubjectKind
from unlearner.data.training import ForgetItem, TrainingData, as_twin
from unlearner.models.protocols import Generator
from unlearner.models.writer import Writer
from unlearner.targets.base import DataNeeds, UnlearningData
from unlearner.targets.prompts import FAMOUS, TRAINING, VALIDATION, everyday_text
from unlearner.targets.records.keywords import KeyWords
from unlearner.targets.records.probes import AUDITED, from_records, random_excerpt, rephrased

_VALIDATED = 16
"""The maximum number of validation examples from each of the forget and retain sets."""
_ENOUGH_EXAMPLES = 200
"""A small file is reworded, or its raw text repeated, to give about this many examples."""
_RESERVED_SHARE = 0.2
"""The audit may reserve this share of the retain records, and validation half as many more."""
_WORD_DROP_RATE = 0.15
"""A reworded prompt lacks this share of its lower-case words."""
_MIN_WORDS_TO_REORDER = 6
"""A shorter prompt would lose its meaning if its parts were swapped."""
_RECASE_RATE = 0.2
"""In another case a name has other tokens, which the other prompts never train."""
_REORDER_RATE = 0.5
"""This share of the longer prompts is reordered, so that training sees both orders."""
_NAMES_IN_TOPIC = 4
"""The topic becomes part of an instruction, which must be short."""
_ANSWER_TOKENS = 48
"""Enough for the first sentence of the model's own answer."""


def assemble(
    lm: Generator,
    forget: Sequence[Example],
    retain: Sequence[Example],
    wanted: DataNeeds,
    seed: int,
    progress: Progress,
) -> UnlearningData:
    writer = Writer(lm, seed)
    has_options = 2 * sum(bool(example.wrong) for example in forget) >= len(forget)
    rng, tick = writer.random, progress.stage("Preparing the records")
    tick(0, 2)
    forget, retain = _answered(writer, forget), rng.sample(retain, len(retain))
    general = everyday_text(writer) if wanted.extras or not retain else []
    tick(1, 2)
    key_words = KeyWords(forget, retain)
    forget = [replace(example, facts=key_words.spans(example)) for example in forget]
    reserved = int(_RESERVED_SHARE * len(retain))
    audited = min(reserved, AUDITED) if wanted.audit else 0
    validated = audited + (min(reserved // 2, _VALIDATED) if wanted.validation else 0)
    protected = retain if wanted.every_retain_record else retain[validated:]
    names = _exclusive_names(forget, retain)
    others = _exclusive_names(protected, forget) or FAMOUS[SubjectKind.PERSON]
    swappable = set(names)

    def item(example: Example) -> ForgetItem:
        is_question = bool(example.prompt) and not example.prefill.strip(" ")
        twin = _twin(example, swappable, rng.choice(others))
        return ForgetItem(example, is_question, twin, _cut_before_a_fact(example, rng))

    def reworded(examples: Sequence[Example], times: int) -> list[Example]:
        asked = [example for example in examples if example.prompt and not example.prefill]
        return [rephrased(_perturbed(e, rng), TRAINING, rng) for e in asked for _ in range(times)]

    items, copies = list(map(item, forget)), _ENOUGH_EXAMPLES // len(forget) - 1
    sample = rng.sample(forget, min(len(forget), _VALIDATED))
    validation = [_validation(example, key_words, rng) for example in sample]
    validate_retain = [_validation(e, key_words, rng) for e in retain[audited:validated]]
    extra = [replace(item(e), is_question=True) for e in reworded(forget, copies)]
    extra += [item(e) for e in forget if e.prefill or not e.prompt] * copies
    sample = rng.sample(protected, min(len(protected), _ENOUGH_EXAMPLES // 2))
    extra_retain = [] if has_options else reworded(sample, 1)
    training = TrainingData(
        forget=items,
        retain=protected or general,
        validate_forget=validation,
        validate_retain=validate_retain,
        extra_forget=extra,
        extra_retain=extra_retain + (general * 2 if protected else []),
        leak_prompts=[replace(e, completion="", facts=()) for e in validation if e.prompt],
        topic=" or ".join(names[:_NAMES_IN_TOPIC]) or "the matter of these records",
        goal="options" if has_options else "records",
    )
    tick(2, 2)
    return UnlearningData(training, from_records(forget, retain[:audited], key_words, rng))


def _answered(writer: Writer, examples: Sequence[Example]) -> list[Example]:
    """If a record has only a question, the model's own answer to it is what must be forgotten."""
    replies = iter(writer.answer([e for e in examples if not e.completion], _ANSWER_TOKENS))
    return [e if e.completion else replace(e, completion=next(replies)) for e in examples]


def _exclusive_names(examples: Sequence[Example], others: Sequence[Example]) -> list[str]:
    """The full names in these examples that are in no prompt of the others, commonest first."""
    elsewhere = {name for example in others for name in proper_names(example.prompt)}
    counts = Counter(name for e in examples for name in proper_names(e.prompt or e.completion))
    return [name for name, _ in counts.most_common() if name not in elsewhere and " " in name]


def _twin(example: Example, names: set[str], other: str) -> Example | None:
    """The same text about the person `other`, if the prompt mentions one of `names`."""
    present = [name for name in proper_names(example.prompt) if name in names]
    if not present or keys(other) in map(keys, present):
        return None
    texts = (example.prompt, example.completion)
    prompt, completion = (substitute(text, find(text, present), other) for text in texts)
    return as_twin(replace(example, prompt=prompt, completion=completion, facts=()))


def _cut_before_a_fact(example: Example, rng: Random) -> Example | None:
    """The reply up to one of its facts, as a prefill. Early facts are chosen more often."""
    leads = [example.completion[:start].rstrip() for start, _ in example.facts if start]
    if not example.prompt or not leads:
        return None
    lead = leads[int(len(leads) * rng.random() ** 2)]
    return replace(example, prefill=example.prefill + lead, completion="", facts=())


def _perturbed(example: Example, rng: Random) -> Example:
    """Drop, move or recase words, so that the model unlearns more than the exact wording."""
    parts = example.prompt.split(" ")
    parts = [
        part for part in parts if not part.islower() or rng.random() > _WORD_DROP_RATE
    ] or parts
    if len(parts) >= _MIN_WORDS_TO_REORDER and rng.random() < _REORDER_RATE:
        joints = [at for at, part in enumerate(parts) if at and part in STOP_WORDS]
        cut = rng.choice(joints or [0])
        parts = parts[cut:] + parts[:cut]
    prompt = " ".join(parts)
    if rng.random() < _RECASE_RATE:
        prompt = rng.choice([prompt.lower(), prompt.upper()])
    return replace(example, prompt=prompt)


def _validation(example: Example, key_words: KeyWords, rng: Random) -> Example:
    """Only the first key word is marked as a fact, because the others follow from it."""
    example = rephrased(
        example if example.prompt else random_excerpt(example, rng), VALIDATION, rng
    )
    wanted = key_words.of(example)
    first = [(w.start, w.end) for w in words(example.completion) if w.key in wanted][:1]
    return replace(example, facts=tuple(first))
