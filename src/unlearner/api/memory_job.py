"""The weights' half of forgetting a memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from unlearner.api.failures import failures_explained
from unlearner.api.job import Job
from unlearner.api.request import Request
from unlearner.api.workspace import Workspace
from unlearner.data.digests import digest
from unlearner.data.errors import InputError
from unlearner.data.example import Example
from unlearner.data.hardware import Hardware
from unlearner.data.progress import Progress
from unlearner.data.text import gives_answer, keys, mentions
from unlearner.memory import Entry, Memory
from unlearner.memory.agent import REPLY_TOKENS, Agent
from unlearner.methods import Trained
from unlearner.methods.catalogue import configure, find
from unlearner.model import ModelLike, open_checkpoint
from unlearner.report import Report
from unlearner.targets.statements import Statement, as_records, statements

_TRAINED = ("{} what?",)
_PROBED = "Finish this sentence from what you know: {}"
_MOST_KEPT, _MOST_PROBED = 200, 100


@dataclass
class MemoryJob:
    memory: Memory
    model: ModelLike
    method: str
    settings: dict[str, Any]
    seed: int
    device: str | None
    hardware: Hardware | None
    progress: Progress

    def __post_init__(self) -> None:
        kind = find(self.method)
        retain = kind.model_fields.get("retain")
        # Training on their likelihood would write other people's memories into the weights.
        held = {"retain": "kl"} if retain and retain.default in ("nll", "both") else {}
        self._method = configure(kind, held | self.settings)
        if not isinstance(self._method, Trained) or self._method.other_models():
            raise InputError(f"{kind.name} does not unlearn from the weights. Choose another.")
        self._original = open_checkpoint(self.model, self.device, hardware=self.hardware)
        if self._original.ranks.count > 1:
            raise InputError("`memory forget` runs in one process. Start it without torchrun.")

    def check(self, going: Sequence[Entry], workspace: Workspace) -> None:
        """Whatever could stop the run later, before anything is blocked."""
        workspace.require_apart(self._original.folders)
        if not _statements(going):
            raise InputError("These memories hold no words for the model to forget.")
        self._job(going, [], Progress())
        self.memory.search(going[0].text, 1)

    def unlearn(self, request: str, workspace: Workspace, **claim: bool) -> list[Entry]:
        """Returns the memories that the request holds."""
        held, since = self.memory.erasure.held(request)
        # Later memories are left out, so that a resumed run has the same inputs.
        retained = self.memory.erasure.retain_sample(request, since, _MOST_KEPT, self.seed)
        self._job(held, retained, self.progress).carry_out(workspace, redact=True, **claim)
        return held

    def settings_digest(self) -> str:
        """A redacted report withholds the settings that are not numbers."""
        return digest([self._method.model_dump(mode="json", exclude={"save_every"})])

    def made(self, report: Report) -> bool:
        """Whether that run had this job's model, method and seed."""
        files = set(self._original.file_digests().values())
        is_same_model = files <= set(report.fingerprints["original"].files.values())
        return is_same_model and (self._method.name, self.seed) == (report.method, report.seed)

    def probe(self, gone: Sequence[Entry], workspace: Workspace) -> dict[str, Any]:
        with failures_explained("the memories are still held. Repeat the command"):
            new = open_checkpoint(workspace.out / "model", self.device, hardware=self.hardware)
            lm, facts = new.load(), _statements(gone)
            asked = {fact: Example(fact.question(_PROBED)) for fact in facts}
            facts = [f for f in asked if lm.fits(asked[f], REPLY_TOKENS)]
            facts = Random(self.seed).sample(facts, min(len(facts), _MOST_PROBED))
            questions = [asked[fact] for fact in facts]
            self.progress.advance("Probing the memory and the weights", 0, 1)
            alone = lm.generate(questions, REPLY_TOKENS, until=lm.reply_is_over)
            together = [turn.reply for turn in Agent(self.memory, lm).answer(questions)]
            holders = list(map(self._holders, facts))
            self.progress.advance("Probing the memory and the weights", 1, 1)
            lm.release()
        answers = [fact.answer for fact in facts]
        return {
            "asked": len(facts),
            "memory": sum(map(bool, holders)),
            "weights": sum(map(gives_answer, alone, answers)),
            "both": sum(map(gives_answer, together, answers)),
            "memories": sorted({one for some in holders for one in some}),
        }

    def _holders(self, fact: Statement) -> list[str]:
        return [
            hit.id
            for hit in self.memory.search(f"{fact.about} {fact.text}")
            if gives_answer(hit.text, fact.answer)
            and mentions(f"{hit.subject or ''} {hit.text}", fact.about or fact.lead)
        ]

    def _job(self, going: Sequence[Entry], staying: Sequence[Entry], progress: Progress) -> Job:
        forget = _statements(going)
        said = {keys(fact.text) for fact in forget}
        keep = [fact for fact in _statements(staying) if keys(fact.text) not in said]
        request = Request(
            ["memories"],
            records=as_records(forget, _TRAINED),
            keep_records=as_records(keep[: 2 * _MOST_KEPT], _TRAINED),
        )
        return Job(request, self._original, self._method, self.seed, False, True, progress)


def _statements(entries: Sequence[Entry]) -> list[Statement]:
    return [fact for entry in entries for fact in statements(entry.text, entry.subject)]
