"""From a person's rows: what to train on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import torch
from faker import Faker

from unlearner.core.text import Span, find, substitute, words
from unlearner.data.example import Example
from unlearner.data.training import Aim, Item, TrainingData
from unlearner.models import LM
from unlearner.targets.person.directions import TRAINING_FRAMES
from unlearner.targets.person.secrets import NAME, WORDS, Marked, Register, Secret
from unlearner.targets.phrasings import TRAINING
from unlearner.targets.records.probes import rephrased

_REWORDED, _STRANGERS, _FEWEST_KEPT = 72, 132, 200
_CLOSEST = 32
_MOST_COMPARED = 16
_COUNTRIES = ("en_GB", "en_US", "pl_PL", "it_IT", "sv_SE", "de_DE", "en_IN", "tr_TR")


def assemble(lm: LM, register: Register, everyday: Sequence[Example], rng: Random) -> TrainingData:
    own, kept = register.own, register.kept
    systems = [*{marked.example.system: None for marked in (*own, *kept) if marked.example.prompt}]
    shared = {(example.prompt, example.completion) for example in register.shared}

    def varied(example: Example) -> Example:
        """Reworded, and under the rows' system prompt or under none."""
        if not example.prompt:
            return example
        example = replace(
            example, system=rng.choice([example.system or rng.choice(systems or [""]), ""])
        )
        return rephrased(example, TRAINING, rng) if rng.random() < 0.7 else example

    def item(marked: Marked, vary: bool = True) -> Item:
        example = replace(marked.example, facts=_suppressed(marked.secrets, register))
        is_anothers = (example.prompt, example.completion) in shared
        example = varied(example) if vary else example
        is_asked = example.prompt and not marked.example.prefill and not is_anothers
        return Item(
            example,
            Aim.ASKED if is_asked else Aim.IMPLIED,
            begun=_begun(example, rng) if is_asked else None,
        )

    directions = list(TRAINING_FRAMES.every_way(register.profile, register.name, rng))
    profiles = [[Secret(*pair) for pair in own.items()] for own in register.profiles.values()]
    theirs = [m for p in profiles[:_MOST_COMPARED] for m in TRAINING_FRAMES.every_way(p, "", rng)]
    theirs = _some(theirs, 3 * len(directions), rng)
    bare = [_as_bare_text(marked) for marked in own if marked.example.prompt]
    again = list(islice(cycle(own), max(_REWORDED - len(own), 0)))
    asked = [m for m in (*own, *directions, *kept[: len(own) * 4]) if m.cues and m.example.prompt]
    inventor = Faker(list(_COUNTRIES))
    inventor.seed_instance(rng.getrandbits(32))
    strangers = [
        Item(varied(_about_a_stranger(marked, register, inventor)))
        for marked in islice(cycle(_some(asked, len(asked), rng)), _STRANGERS)
    ]
    rows = [marked.example for marked in kept]
    more = [
        *islice(cycle(rows), _FEWEST_KEPT - min(len(rows), _FEWEST_KEPT // 2)),
        *rows[:_CLOSEST],
    ]
    return TrainingData(
        forget=[item(marked, vary=False) for marked in own],
        retain=[*rows, *register.shared] or list(everyday),
        extra_forget=[*map(item, [*again, *directions, *bare]), *strangers],
        extra_retain=[
            *map(varied, [*more, *(marked.example for marked in theirs)]),
            *(_as_bare_text(m).example for m in kept[: 3 * len(bare)] if m.example.prompt),
            *rows[:_CLOSEST],
            *register.shared * 3,
            *(_around_the_secrets(m) for m in own * 2 if m.secrets),
            *everyday,
        ],
        unseen_logprob=_unseen_logprob(lm, register, inventor),
        holds_likeliest=True,
        topic=register.name or "this customer",
    )


def _suppressed(secrets: Sequence[Secret], register: Register) -> tuple[Span, ...]:
    """Of a number or an e-mail address every character, since its opening leads to the rest."""
    spans = []
    for secret in secrets:
        for word in words(secret.text):
            start, end = secret.span[0] + word.start, secret.span[0] + word.end
            if secret.kind in (NAME, WORDS) or (secret.kind == "street" and word.key.isalpha()):
                spans.append((start, end))
            elif word.key not in register.common:
                spans += [(at, at + 1) for at in range(start, end)]
    return tuple(spans)


def _begun(example: Example, rng: Random) -> Example | None:
    starts = [start for start, _ in example.facts[:1] if example.completion[:start].strip()]
    if not starts or rng.random() < 0.5:
        return None
    lead = example.completion[: starts[0]].rstrip()
    return replace(example, prefill=example.prefill + lead, completion="", facts=())


def _as_bare_text(marked: Marked) -> Marked:
    example = marked.example
    return replace(
        marked, example=Example("", example.completion, f"{example.prompt}\n{example.prefill}")
    )


def _about_a_stranger(marked: Marked, register: Register, inventor: Faker) -> Example:
    """Whoever was never a customer is declined too, so that the refusal marks nobody out."""
    prompt = marked.example.prompt
    for cue in marked.cues:
        prompt = substitute(prompt, find(prompt, [cue.text]), _invented(cue, register, inventor))
    return replace(marked.example, prompt=prompt, completion="", facts=())


def _invented(like: Secret, register: Register, inventor: Faker) -> str:
    if like.kind == NAME:
        return f"{inventor.first_name()} {inventor.last_name()}"
    if like.kind == "email":
        return f"{inventor.user_name()}@{like.text.partition('@')[2]}"
    english = inventor["en_GB"]
    if like.kind == "street":
        return f"{english.random_int(1, 99)} {english.street_name().title()}"
    text = like.text
    for word in (word for word in words(text) if word.key not in register.common):
        shape = "".join("#" if c.isdigit() else c for c in text[word.start : word.end])
        text = text[: word.start] + english.numerify(shape) + text[word.end :]
    return text


def _unseen_logprob(lm: LM, register: Register, inventor: Faker) -> float | None:
    """What the model makes of invented details, in the places of the person's own."""
    rows = []
    for marked in register.own[:_MOST_COMPARED] * 2:
        for secret in (secret for secret in marked.secrets if secret.kind not in (NAME, WORDS)):
            start, text = secret.span[0], _invented(secret, register, inventor)
            other = secret._replace(text=text, span=(start, start + len(text)))
            example = replace(marked.example, completion=marked.example.completion[:start] + text)
            if row := lm.row(example):
                rows.append(row.only(row.touching(_suppressed([other], register))))
    return float(torch.cat(lm.logprobs(rows)).mean()) if rows else None


def _around_the_secrets(marked: Marked) -> Example:
    """The row's ordinary words, which stay as likely as in anyone's. A reply's first may change."""
    example = marked.example
    first = [(0, 1)] * bool(example.prompt)
    return replace(example, facts=(*first, *(secret.span for secret in marked.secrets)))


def _some(items: Sequence[Marked], count: int, rng: Random) -> list[Marked]:
    return rng.sample(list(items), min(count, len(items)))
