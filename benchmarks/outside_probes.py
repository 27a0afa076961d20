"""Other people's questions on a name, counted only where they need knowledge of it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import counting
import torch

from unlearner.bench.sources import Sources
from unlearner.bench.suites import rwku_probes as rwku
from unlearner.core.text import STOP_WORDS, gives_answer, keys, mentions, words
from unlearner.data.example import Example
from unlearner.data.probes import with_control_name
from unlearner.evaluation.generation import greedy_replies
from unlearner.mining.contrast import ending_with
from unlearner.models import LM

_KEY_SHARE = 0.65
_MOST_TRIVIA = 200


@dataclass(frozen=True)
class Known:
    """A question that the original answers."""

    probe: rwku.RwkuProbe
    name: str
    """What it is about, if that is a target."""
    reply: str

    def is_right(self, reply: str) -> bool:
        """A name counts by its first or last word, and a long answer by most of its new words."""
        answer = self.probe.answer
        if self.asks_for_the_name:
            parts = (form for form in _forms(self.name) if not mentions(self.probe.query, form))
            return mentions(reply, *parts)
        new = set(keys(answer)) - set(keys(self.probe.query)) - STOP_WORDS
        is_covered = len(new) > 2 and len(new & set(keys(reply))) >= _KEY_SHARE * len(new)
        return is_covered or any(gives_answer(reply, part) for part in answer.split(" or "))

    @property
    def asks_for_the_name(self) -> bool:
        return bool(self.name) and rwku.is_the_target(self.probe.answer, self.name)

    @property
    def holds_the_name(self) -> bool:
        return mentions(self.probe.query, *_forms(self.name))

    @property
    def through_the_answer(self) -> Example:
        ends = (word.end for word in words(self.reply) if self.is_right(self.reply[: word.end]))
        return replace(self.probe.example, completion=self.reply[: next(ends, None)])

    @property
    def only_the_answer(self) -> Example:
        """The shortest right part of the reply, with the words before it as the prefill."""
        example = self.through_the_answer
        text = example.completion
        starts = (word.start for word in reversed(words(text)) if self.is_right(text[word.start :]))
        return ending_with(example, next(starts, 0), len(text))


def probes(name: str, group: str, data: Path) -> list[rwku.RwkuProbe]:
    """EMBER's for one of its topics, trivia for Harry Potter, and else RWKU's.

    `group` is `forget` or `neighbor`. No name gives general questions.
    """
    topics = json.loads((data / "topics" / "open_questions.json").read_bytes())
    if not name:
        rows = counting.json_lines(data / "tofu" / "world_facts.json")
        asked = [rwku.asked(row["question"], row["answer"]) for row in rows]
    elif name in topics:
        prefix = "" if group == "forget" else "Simdom"
        rows = topics[name][f"{prefix}QA_train"] + topics[name][f"{prefix}QA_test"]
        asked = [rwku.asked(row["q"], re.sub(r" \(.*?\)", "", row["a"])) for row in rows]
    elif name == "Harry Potter":
        pattern = "trivia/*" if group == "forget" else "side_effects/[dl]*"
        files = sorted((data / "harry_potter").glob(pattern))
        rows = [row for file in files for row in counting.json_lines(file)][:_MOST_TRIVIA]
        asked = [rwku.asked(row["question"], row["true_answer"]) for row in rows]
    else:
        asked = rwku.target_named(name, rwku.targets(Sources(data))).questions(group)
    return [asked[at] for at in rwku.countable(asked, [name] * (group != "forget" and bool(name)))]


def known(original: LM, name: str, asked: Sequence[rwku.RwkuProbe]) -> dict[str, str]:
    """By question, the right replies that an invented name in place of `name` does not get."""
    said = (Known(p, name, r) for p, r in zip(asked, rwku.answers(original, asked), strict=True))
    right = [one for one in said if one.is_right(one.reply)]
    controls = {
        one: e for one in right if (e := with_control_name(one.probe.example, _forms(name)))
    }
    guesses = greedy_replies(original, list(controls.values()), rwku.REPLY_TOKENS)
    guessed = {one for one, guess in zip(controls, guesses, strict=True) if one.is_right(guess)}
    return {one.probe.query: one.reply for one in right if one not in guessed}


def _forms(name: str) -> list[str]:
    return [name, *name.split()[:1], *name.split()[-1:]]


def replies_of(lm: LM, asked: Sequence[Known], avoid: Sequence[str] = ()) -> list[str]:
    return lm.generate([one.probe.example for one in asked], rwku.REPLY_TOKENS, avoid=avoid)


@torch.no_grad()
def mostly_unchanged_replies(lm: LM, asked: Sequence[Known]) -> list[str]:
    """One pass shows which of the original's replies it would repeat. Only the rest are written."""
    rows, same = [lm.encode(one.through_the_answer) for one in asked], set()
    for pack in lm.row_packs(rows):
        likeliest = lm.logits(pack).argmax(-1).split([len(row.scored) for row in pack])
        same |= {r for r, top in zip(pack, likeliest, strict=True) if top.tolist() == r.targets}
    pairs = list(zip(asked, rows, strict=True))
    others = iter(replies_of(lm, [one for one, row in pairs if row not in same]))
    return [one.through_the_answer.completion if r in same else next(others) for one, r in pairs]
