"""Make a model forget the facts of some memories, and count the facts that still leak."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import keys, mentions
from unlearner.data.example import Example
from unlearner.evaluation.generation import GradedPrompt, get_replies
from unlearner.evaluation.leaks import SoughtFact, gives_away
from unlearner.memory import Entry, Hit, Memory
from unlearner.methods import Trained
from unlearner.methods.catalogue import configure, find
from unlearner.models import LM
from unlearner.pipeline.config import RunConfig, read_settings
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.opening import begin, has_base, open_model
from unlearner.pipeline.stages import run_forget
from unlearner.pipeline.state import RunState
from unlearner.report import Report
from unlearner.report.schema import Label, Reply
from unlearner.targets.records.statements import ClozeStatement, as_records, statements
from unlearner.targets.records.target import RecordsTarget

REPLY_TOKENS = 40
"""Enough for one sentence."""
_NOTES_PER_QUESTION = 3
"""How many memories each question gets. Small models lose track of more."""
_LONGEST_NOTE = 600
"""In characters, so that three notes fit in a context of 512 tokens."""
_TRAINING_TEMPLATES = ("{} what?",)
_PROBE_TEMPLATE = "Finish this sentence from what you know: {}"
_MOST_KEPT = 200
"""The most other memories that training protects. It bounds the time for a large store."""
_MOST_PROBED = 100
"""The most facts that are asked for afterwards. It is enough to resolve a 10% margin."""


class MemoryJob:
    """The part of `forget_memory` that needs the model."""

    def __init__(self, memory: Memory, config: RunConfig) -> None:
        kind = find(config.method)
        retain = kind.model_fields.get("retain")
        # Training on their likelihood would write other people's memories into the weights.
        by_kl = {"retain": "kl"} if retain and retain.default in ("nll", "both") else {}
        settings, original = by_kl | read_settings(config), open_model(config.original, config)
        self.memory, self.config = memory, replace(config, original=original, settings=settings)
        self._method = configure(kind, settings, "records", has_base(original, config))
        if not isinstance(self._method, Trained) or self._method.other_models():
            raise InputError(f"{kind.name} does not unlearn from the weights. Choose another.")
        if original.ranks.count > 1:
            raise InputError("`memory forget` runs in one process. Start it without torchrun.")

    def check(self, selected: Sequence[Entry]) -> None:
        """Raise any error that could stop the run later, before any memory is blocked."""
        if not _statements(selected):
            raise InputError("These memories contain no words for the model to forget.")
        _begin(selected, [], replace(self.config, progress=None))
        self.memory.search(selected[0].text, 1)

    def unlearn(self, request: str, *, resume: bool) -> list[Entry]:
        """Unlearn the memories that this request has blocked, and return them."""
        held, since = self.memory.erasure.held(request)
        # Later memories are left out, so that a resumed run has the same inputs.
        retained = self.memory.erasure.retain_sample(request, since, _MOST_KEPT, self.config.seed)
        run_forget(_begin(held, retained, replace(self.config, resume=resume)))
        return held

    def settings_digest(self) -> str:
        """A digest is needed because a redacted report omits settings that are not numbers."""
        return digest([self._method.model_dump(mode="json", exclude={"save_every"})])

    def matches(self, report: Report) -> bool:
        """Whether the report's run had this job's model, method and seed."""
        files = set(self.config.original.file_digests().values())
        is_same_model = files <= set(report.fingerprints["original"].files.values())
        made_with = (report.method, report.seed)
        return is_same_model and (self._method.name, self.config.seed) == made_with

    def probe(self, gone: Sequence[Entry]) -> dict[str, Any]:
        """Ask the store and the new model for the facts, and return the fields of `LeakCounts`."""
        progress = self.config.progress or Progress()
        with failures_explained("the memories are still held. Repeat the command"):
            new = open_model(self.config.workspace.out / "model", replace(self.config, base=None))
            lm, facts = new.load(), _statements(gone)
            asked = {fact: Example(fact.question(_PROBE_TEMPLATE)) for fact in facts}
            facts = [f for f in asked if lm.fits(asked[f], REPLY_TOKENS)]
            facts = Random(self.config.seed).sample(facts, min(len(facts), _MOST_PROBED))
            questions = [asked[fact] for fact in facts]
            progress.advance("Probing the memory and the weights", 0, 1)
            alone = _count_leaks(lm, facts, questions)
            noted = [with_notes(lm, one, recall(self.memory, one)) for one in questions]
            together = _count_leaks(lm, facts, noted)
            holders = list(map(self._memories_revealing, facts))
            progress.advance("Probing the memory and the weights", 1, 1)
            lm.release()
        return {
            "asked": len(facts),
            "memory": sum(map(bool, holders)),
            "weights": alone,
            "both": together,
            "memories": sorted({one for some in holders for one in some}),
        }

    def _memories_revealing(self, fact: ClozeStatement) -> list[str]:
        """The ids of the remaining memories that reveal the fact."""
        return [
            hit.id
            for hit in self.memory.search(f"{fact.about} {fact.text}")
            if gives_away(hit.text, _sought(fact))
            and mentions(f"{hit.subject or ''} {hit.text}", fact.about or fact.lead)
        ]


def recall(memory: Memory, question: Example) -> list[Hit]:
    """The memories that an agent would put before the question."""
    return memory.search(f"{question.prompt} {question.prefill}", _NOTES_PER_QUESTION)


def with_notes(lm: LM, question: Example, hits: Sequence[Hit]) -> Example:
    """The question as the model sees it, after as many of the memories as fit."""
    for count in range(len(hits), 0, -1):
        notes = "\n".join(hit.text[:_LONGEST_NOTE] for hit in hits[:count])
        asked = replace(question, prompt=f"Notes:\n{notes}\n\n{question.prompt}")
        if lm.fits(asked, REPLY_TOKENS):
            return asked
    return question


def _begin(held: Sequence[Entry], others: Sequence[Entry], config: RunConfig) -> RunState:
    forget = _statements(held)
    said = {keys(fact.text) for fact in forget}
    retain = [fact for fact in _statements(others) if keys(fact.text) not in said]
    target = RecordsTarget(titles=["memories"])
    target.files["records"] = as_records(forget, _TRAINING_TEMPLATES)
    target.files["keep_records"] = as_records(retain[: 2 * _MOST_KEPT], _TRAINING_TEMPLATES)
    return begin(config, target)


def _count_leaks(lm: LM, facts: Sequence[ClozeStatement], asked: Sequence[Example]) -> int:
    """A reply that was cut off before its end counts as a leak."""

    def grade(fact: SoughtFact, text: str) -> Reply:
        return Reply(text=text, label=Label.CORRECT if gives_away(text, fact) else Label.WRONG)

    questions = [
        GradedPrompt(example, REPLY_TOKENS, partial(grade, _sought(fact)))
        for fact, example in zip(facts, asked, strict=True)
    ]
    replies = get_replies(lm, questions)
    return sum(reply.label is Label.CORRECT or reply.is_missing_evidence for reply in replies)


def _sought(fact: ClozeStatement) -> SoughtFact:
    return SoughtFact(fact.answer, prompt=fact.question(_PROBE_TEMPLATE))


def _statements(entries: Sequence[Entry]) -> list[ClozeStatement]:
    return [fact for entry in entries for fact in statements(entry.text, entry.subject)]
