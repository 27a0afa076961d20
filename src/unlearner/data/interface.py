"""What a model accepts, and what it returns. A server may accept less than a local model."""

from dataclasses import astuple, dataclass, replace
from enum import StrEnum, auto

from unlearner.data.example import Example
from unlearner.data.probes import LEAD_IN, Probe, ProbeSet


class Ending(StrEnum):
    """Why a model stopped generating."""

    FINISHED = auto()
    TOO_LONG = auto()
    """The reply reached the token limit, or the end of the model's context."""
    BROKEN = auto()
    """A server sent nothing, or stopped the reply before the token limit."""


@dataclass(frozen=True)
class Completion:
    text: str
    """The reasoning, if there is any, and then the reply."""
    ending: Ending = Ending.FINISHED
    other_text: str = ""
    """All other text in a server's response, such as the arguments of a tool call."""


@dataclass(frozen=True)
class Interface:
    """The kinds of request that a model supports."""

    prefills: bool = True
    """Whether it can continue a reply that is already started."""
    bare_text: bool = True
    bans_words: bool = True
    thinks: bool = False
    scores: bool = True
    """Whether it gives the probability of a text."""

    def __and__(self, other: "Interface") -> "Interface":
        """What both models support. They can be compared only on that."""
        return Interface(*map(all, zip(astuple(self), astuple(other), strict=True)))

    def takes(self, example: Example) -> bool:
        if not example.prompt:
            return self.bare_text
        return not example.prefill or self.prefills

    def suited(self, probe_set: ProbeSet) -> tuple[ProbeSet, set[str]]:
        """The probes that the model accepts, and the names of the checks that lost probes."""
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
