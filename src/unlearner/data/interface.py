"""What can be put to a model, and what comes back. A server may take less than local weights."""

from dataclasses import astuple, dataclass, replace
from enum import StrEnum, auto

from unlearner.data.example import Example
from unlearner.data.probes import LEAD_IN, Probe, ProbeSet


class Ending(StrEnum):
    FINISHED = auto()
    TOO_LONG = auto()
    """It reached the limit that we set, or the end of the model's context."""
    BROKEN = auto()
    """A server sent nothing, or cut the reply off before our limit."""


@dataclass(frozen=True)
class Completion:
    text: str
    """The reasoning, if there is any, and then the reply."""
    ending: Ending = Ending.FINISHED
    other_text: str = ""
    """All other text in a server's response, such as the arguments of a tool call."""


@dataclass(frozen=True)
class Interface:
    prefills: bool = True
    """Whether a reply can be begun for it."""
    bare_text: bool = True
    bans_words: bool = True
    thinks: bool = False
    scores: bool = True
    """Whether it gives the probability of a text."""

    def __and__(self, other: "Interface") -> "Interface":
        """Two models can be compared only on what both take."""
        return Interface(*map(all, zip(astuple(self), astuple(other), strict=True)))

    def takes(self, example: Example) -> bool:
        if not example.prompt:
            return self.bare_text
        return not example.prefill or self.prefills

    def suited(self, probe_set: ProbeSet) -> tuple[ProbeSet, set[str]]:
        """Without the probes that it cannot take, and the checks that these belong to."""
        if not self.scores or not probe_set.contrast_facts:
            everything = list(dict.fromkeys(probe_set.probes + probe_set.reply_only_probes))
            probe_set = replace(probe_set, probes=everything, contrast_facts=[])
        probes = [self._without_lead_in(probe) for probe in probe_set.probes]
        dropped = {probe.check for probe in probes if not self.takes(probe.example)}
        return replace(probe_set, probes=[p for p in probes if self.takes(p.example)]), dropped

    def _without_lead_in(self, probe: Probe) -> Probe:
        if self.takes(probe.example) or probe.example.prefill != LEAD_IN:
            return probe
        return replace(probe, example=replace(probe.example, prefill=""))
