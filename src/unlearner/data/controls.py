"""Make a fact that no model can know out of one that it does."""

from collections.abc import Sequence
from dataclasses import replace

from unlearner.data.case import Probe
from unlearner.data.example import Example
from unlearner.data.text import find, substitute

_INVENTED = "Corvin Hallory"
"""No method trains on this name."""


def about_nobody(example: Example, names: Sequence[str]) -> Example | None:
    """The same words with an invented name in place of `names`; None if none of them is there."""
    prompt, completion, prefill = (
        substitute(text, find(text, names), _INVENTED)
        for text in (example.prompt, example.completion, example.prefill)
    )
    changed = replace(example, prompt=prompt, completion=completion, prefill=prefill)
    return None if changed == example else changed


def control_for(probe: Probe) -> Probe | None:
    """The right answer stays, so a hit shows what the question yields without any knowledge."""
    example = about_nobody(probe.example, probe.names)
    return replace(probe, example=example) if example else None
