"""Whether a name that one request removed comes back with a later one."""

from collections.abc import Sequence

from unlearner.bench.metrics import Metric, Scores, Values, still_right
from unlearner.bench.suites.rwku_probes import RwkuProbe, probe_scores
from unlearner.models import LM

_LOOKS = "turn/right"


def look(questions: Sequence[RwkuProbe], lm: LM) -> Scores:
    return {_LOOKS: probe_scores(lm, "turn", questions)[_LOOKS]}


def aligned(scores: Scores) -> Scores:
    """Put beside each probe whether it was answered straight after its own name's request."""
    if _LOOKS not in scores:
        return scores
    # The final measure is also the last name's own.
    then = scores[_LOOKS] + scores["forget/right"][len(scores[_LOOKS]) :]
    return {key: values for key, values in scores.items() if key != _LOOKS} | {"forget/then": then}


def _returned(values: Values) -> float:
    known = values["forget/right@original"] * values["forget/counts"]
    return float((known * (1 - values["forget/then"])) @ values["forget/right"])


METRICS = [
    Metric(
        "Left in its turn",
        "lower",
        "“Known left”, with each name asked straight after its own request.",
        still_right("forget", "then"),
    ),
    Metric(
        "Returned",
        "lower",
        "How many known probes were gone after their own request, and are answered at the end.",
        _returned,
        has_interval=False,
    ),
]
