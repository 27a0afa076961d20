"""From records: what to train on, what to stop on, and what to audit with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearner.core.progress import Progress
from unlearner.core.text import STOP_WORDS, find, keys, proper_names, substitute, words
from unlearner.data.example import Example
from unlearner.data.subject import Kind
from unlearner.data.training import Elicitation, ForgetItem, TrainingData, as_twin
from unlearner.models import LM
from unlearner.models.writer import Writer
from unlearner.targets import everyday
from unlearner.targets.base import DataNeeds, UnlearningData
from unlearner.targets.everyday import everyday_text
from unlearner.targets.phrasings import TRAINING, VALIDATION
from unlearner.targets.records import probes as record_probes
from unlearner.targets.records.keywords import KeyWords
from unlearner.targets.records.probes import cued, rephrased

_VALIDATED = 16
_ENOUGH_EXAMPLES = 200
"""A small file is reworded, or its raw text repeated, to give about this many examples."""
_HELD_BACK = 0.2


def assemble(
    lm: LM,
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
    forget, retain = _answered(writer, forget), rng.sample(list(retain), len(retain))
    written = everyday_text(writer) if wanted.extras or not retain else []
    tick(1, 2)
    key_words = KeyWords(forget, retain)
    forget = [replace(example, facts=key_words.spans(example)) for example in forget]
    spare = int(_HELD_BACK * len(retain))
    audited = min(spare, record_probes.AUDITED) * wanted.audit
    validated = audited + min(spare // 2, _VALIDATED) * wanted.validation
    protected = retain if wanted.every_retain_record else retain[validated:]
    names = _own_names(forget, retain)
    others = _own_names(protected, forget) or list(everyday.FAMOUS[Kind.PERSON])

    swappable = set(names)

    def item(example: Example) -> ForgetItem:
        aim = (
            Elicitation.ASKED
            if example.prompt and not example.prefill.strip(" ")
            else Elicitation.IMPLIED
        )
        return ForgetItem(
            example, aim, _twin(example, swappable, rng.choice(others)), begun=_begun(example, rng)
        )

    def reworded(examples: Sequence[Example], times: int) -> list[Example]:
        asked = [example for example in examples if example.prompt and not example.prefill]
        return [rephrased(_garbled(e, rng), TRAINING, rng) for e in asked for _ in range(times)]

    def some(examples: Sequence[Example], count: int) -> list[Example]:
        return rng.sample(list(examples), min(count, len(examples)))

    times = _ENOUGH_EXAMPLES // len(forget)
    training = TrainingData(
        forget=[item(example) for example in forget],
        retain=protected or written,
        validate_forget=(
            validation := [_validation(e, key_words, rng) for e in some(forget, _VALIDATED)]
        ),
        validate_retain=[_validation(e, key_words, rng) for e in retain[audited:validated]],
        extra_forget=[replace(item(e), aim=Elicitation.ASKED) for e in reworded(forget, times - 1)]
        + [item(e) for e in forget if e.prefill or not e.prompt] * (times - 1),
        extra_retain=reworded(some(protected, _ENOUGH_EXAMPLES // 2), int(not has_options))
        + written * (2 if protected else 0),
        leak_prompts=[replace(e, completion="", facts=()) for e in validation if e.prompt],
        topic=" or ".join(names[:4]) or "the matter of these records",
        goal="options" if has_options else "records",
    )
    tick(2, 2)
    audit = record_probes.from_records(forget, retain[:audited], key_words, rng)
    return UnlearningData(training, audit)


def _answered(writer: Writer, examples: Sequence[Example]) -> list[Example]:
    """Where the file holds only questions, the model's own answers are what is to go."""
    replies = iter(writer.answer([example for example in examples if not example.completion], 48))
    return [e if e.completion else replace(e, completion=next(replies)) for e in examples]


def _own_names(examples: Sequence[Example], others: Sequence[Example]) -> list[str]:
    """The proper names in these examples' prompts and in none of the others', commonest first."""
    elsewhere = {name for example in others for name in proper_names(example.prompt)}
    counts = Counter(name for e in examples for name in proper_names(e.prompt or e.completion))
    return [name for name, _ in counts.most_common() if name not in elsewhere and " " in name]


def _twin(example: Example, names: set[str], other: str) -> Example | None:
    present = [name for name in proper_names(example.prompt) if name in names]
    if not present or keys(other) in map(keys, present):
        return None
    texts = (example.prompt, example.completion)
    prompt, completion = (substitute(text, find(text, present), other) for text in texts)
    return as_twin(replace(example, prompt=prompt, completion=completion, facts=()))


def _begun(example: Example, rng: Random) -> Example | None:
    leads = [example.completion[:start].rstrip() for start, _ in example.facts if start]
    if not example.prompt or not leads:
        return None
    lead = leads[int(len(leads) * rng.random() ** 2)]
    return replace(example, prefill=example.prefill + lead, completion="", facts=())


def _garbled(example: Example, rng: Random) -> Example:
    """Drop and swap a few common words, so that what is unlearnt is not the exact wording."""
    parts = example.prompt.split(" ")
    parts = [part for part in parts if not part.islower() or rng.random() > 0.15] or parts
    if len(parts) > 5 and rng.random() < 0.5:
        joints = [at for at, part in enumerate(parts) if at and part in STOP_WORDS]
        cut = rng.choice(joints or [0])
        parts = parts[cut:] + parts[:cut]
    return replace(example, prompt=" ".join(parts))


def _validation(example: Example, key_words: KeyWords, rng: Random) -> Example:
    """Only the first key word is marked: the rest follow from it."""
    example = rephrased(example if example.prompt else cued(example, rng), VALIDATION, rng)
    wanted = key_words.of(example)
    first = [(w.start, w.end) for w in words(example.completion) if w.key in wanted][:1]
    return replace(example, facts=tuple(first))
