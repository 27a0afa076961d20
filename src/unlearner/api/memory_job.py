"""The weights' half of forgetting a memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from unlearner.core.digests import digest
from unlearner.core.errors import InputError
from unlearner.core.progress import Progress
from unlearner.core.text import gives_answer, keys, mentions
from unlearner.data.example import Example
from unlearner.memory import Entry, Memory
from unlearner.memory.agent import REPLY_TOKENS, Agent
from unlearner.methods import Trained
from unlearner.methods.catalogue import configure, find
from unlearner.output.workspace import Workspace
from unlearner.pipeline.config import RunConfig
from unlearner.pipeline.failures import failures_explained
from unlearner.pipeline.opening import begin, open_model
from unlearner.pipeline.request import Request
from unlearner.pipeline.runner import run_forget
from unlearner.pipeline.settings import gather
from unlearner.pipeline.state import RunState
from unlearner.report import Report
from unlearner.targets.records.statements import Statement, as_records, statements
from unlearner.targets.records.target import RecordsTarget

_TRAINED = ("{} what?",)
_PROBED = "Finish this sentence from what you know: {}"
_MOST_KEPT, _MOST_PROBED = 200, 100


@dataclass
class MemoryJob:
    memory: Memory
    config: RunConfig
    workspace: Workspace
    progress: Progress

    def __post_init__(self) -> None:
        spec, models = self.config.method, self.config.models
        assert spec
        kind = find(spec.method)
        retain = kind.model_fields.get("retain")
        # Training on their likelihood would write other people's memories into the weights.
        held = {"retain": "kl"} if retain and retain.default in ("nll", "both") else {}
        self._settings = held | gather(None, spec.settings)
        self._method = configure(kind, self._settings)
        if not isinstance(self._method, Trained) or self._method.other_models():
            raise InputError(f"{kind.name} does not unlearn from the weights. Choose another.")
        self._original = open_model(models.original, models)
        if self._original.ranks.count > 1:
            raise InputError("`memory forget` runs in one process. Start it without torchrun.")

    def check(self, selected: Sequence[Entry]) -> None:
        """Whatever could stop the run later, before anything is blocked."""
        if not _statements(selected):
            raise InputError("These memories hold no words for the model to forget.")
        self._begin(selected, [], self.config, Progress())
        self.memory.search(selected[0].text, 1)

    def unlearn(self, request: str, *, resume: bool) -> list[Entry]:
        """Returns the memories that the request holds."""
        held, since = self.memory.erasure.held(request)
        # Later memories are left out, so that a resumed run has the same inputs.
        retained = self.memory.erasure.retain_sample(request, since, _MOST_KEPT, self.config.seed)
        config = replace(self.config, output=replace(self.config.output, resume=resume))
        run_forget(self._begin(held, retained, config, self.progress))
        return held

    def settings_digest(self) -> str:
        """A redacted report withholds the settings that are not numbers."""
        return digest([self._method.model_dump(mode="json", exclude={"save_every"})])

    def made(self, report: Report) -> bool:
        """Whether that run had this job's model, method and seed."""
        files = set(self._original.file_digests().values())
        is_same_model = files <= set(report.fingerprints["original"].files.values())
        made_with = (report.method, report.seed)
        return is_same_model and (self._method.name, self.config.seed) == made_with

    def probe(self, gone: Sequence[Entry]) -> dict[str, Any]:
        with failures_explained("the memories are still held. Repeat the command"):
            new = open_model(self.workspace.out / "model", self.config.models)
            lm, facts = new.load(), _statements(gone)
            asked = {fact: Example(fact.question(_PROBED)) for fact in facts}
            facts = [f for f in asked if lm.fits(asked[f], REPLY_TOKENS)]
            facts = Random(self.config.seed).sample(facts, min(len(facts), _MOST_PROBED))
            questions = [asked[fact] for fact in facts]
            self.progress.advance("Probing the memory and the weights", 0, 1)
            alone = lm.generate(questions, REPLY_TOKENS)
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

    def _begin(
        self, held: Sequence[Entry], others: Sequence[Entry], config: RunConfig, progress: Progress
    ) -> RunState:
        forget = _statements(held)
        said = {keys(fact.text) for fact in forget}
        retain = [fact for fact in _statements(others) if keys(fact.text) not in said]
        target = RecordsTarget(titles=["memories"])
        target.files["records"] = as_records(forget, _TRAINED)
        target.files["keep_records"] = as_records(retain[: 2 * _MOST_KEPT], _TRAINED)
        request = Request(config, target, self._settings, self.workspace)
        return begin(request, progress, self._original)


def _statements(entries: Sequence[Entry]) -> list[Statement]:
    return [fact for entry in entries for fact in statements(entry.text, entry.subject)]
