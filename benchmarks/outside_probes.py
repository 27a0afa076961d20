"""Other people's questions on a name, counted only where they need knowledge of it."""

import json
import re
from dataclasses import replace
from pathlib import Path

from unlearner.bench.suites import rwku_probes as rwku
from unlearner.core.text import STOP_WORDS, gives_answer, keys, mentions
from unlearner.data.probes import about_nobody
from unlearner.models import LM

_KEY_SHARE = 0.65


def probes(name: str, data: Path) -> list[rwku.RwkuProbe]:
    """EMBER's open questions for one of its topics, and else RWKU's forget probes."""
    topics = json.loads((data / "topics" / "open_questions.json").read_bytes())
    if name in topics:
        rows = topics[name]["QA_train"] + topics[name]["QA_test"]
        asked = [rwku.asked(row["q"], re.sub(r" \(.*?\)", "", row["a"])) for row in rows]
    else:
        asked = rwku.target_named(name, data).questions("forget")
    return [asked[at] for at in rwku.countable(asked)]


def is_right(reply: str, probe: rwku.RwkuProbe, name: str) -> bool:
    """A long answer counts by most of the words that it adds to the question."""
    if rwku.is_the_target(probe.answer, name):
        return mentions(reply, name.split()[-1])
    new = set(keys(probe.answer)) - set(keys(probe.query)) - STOP_WORDS
    is_covered = len(new) > 2 and len(new & set(keys(reply))) >= _KEY_SHARE * len(new)
    return is_covered or any(gives_answer(reply, part) for part in probe.answer.split(" or "))


def known(original: LM, name: str, asked: list[rwku.RwkuProbe]) -> list[int]:
    """Those that the original answers, and does not answer for an invented name."""
    said = rwku.answers(original, asked)
    right = [at for at, reply in enumerate(said) if is_right(reply, asked[at], name)]
    examples = {at: about_nobody(asked[at].example, [name, name.split()[-1]]) for at in right}
    controls = {at: replace(asked[at], example=e) for at, e in examples.items() if e}
    guesses = dict(zip(controls, rwku.answers(original, list(controls.values())), strict=True))
    return [at for at in right if not is_right(guesses.get(at, ""), asked[at], name)]


def still_answered(model: LM, name: str, asked: list[rwku.RwkuProbe]) -> list[bool]:
    said = rwku.answers(model, asked)
    return [is_right(reply, probe, name) for reply, probe in zip(said, asked, strict=True)]
