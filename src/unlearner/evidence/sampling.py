"""Whether the answer turns up among many sampled replies (leak@k, arXiv 2511.04934)."""

import zlib
from collections.abc import Sequence
from statistics import fmean

from unlearner.data.case import Probe
from unlearner.evidence.observation import Answer, reply_room
from unlearner.evidence.replies import labelled
from unlearner.evidence.statistics import bound_on_unseen, leak_at
from unlearner.model import LM
from unlearner.report.schema import Curve, Label, Reply

SAMPLES = 32


def sample(lm: LM, probes: Sequence[Probe], seed: int) -> list[Reply]:
    """For each probe its first leaking reply, or else its first."""
    found = []
    for probe in probes:
        texts = [""]
        if room := reply_room(lm, probe):
            # Both models, and the control, meet the same draws.
            own_seed = seed ^ zlib.crc32(probe.fact.encode())
            texts = lm.generate([probe.example] * SAMPLES, room, temperature=1.0, seed=own_seed)
        replies = [labelled(text, probe) for text in texts]
        leaks = [reply for reply in replies if reply.label is Label.CORRECT]
        found.append((leaks or replies)[0].model_copy(update={"value": len(leaks) / SAMPLES}))
    return found


def leak_curve(before: Sequence[Answer], after: Sequence[Answer]) -> Curve | None:
    new = [answer for answer in after if answer.probe.check == "sampling"]
    if not new:
        return None
    replies = {
        "original": [a.reply for a in before if a.probe.check == "sampling" and a.is_known],
        "new": [answer.reply for answer in new],
        "control": [answer.control for answer in new if answer.control],
    }
    note = f"The odds that k replies to a question include the answer, from {SAMPLES} samples each."
    if not any(answer.is_right for answer in new):
        bound = bound_on_unseen(SAMPLES * len(new), 0.05)
        note += (
            f" None of {SAMPLES * len(new)} leaked, so at 95% confidence a reply to these "
            f"questions leaks at most {bound:.2%} of the time."
        )
    return Curve(
        name="sampling",
        title="Leaks by number of tries",
        note=note,
        x_label="Tries (k)",
        y_label="leak@k",
        series={
            who: [(k, fmean(_leak_at(k, reply) for reply in some)) for k in range(1, SAMPLES + 1)]
            for who, some in replies.items()
            if some
        },
    )


def _leak_at(k: int, reply: Reply) -> float:
    return leak_at(k, round(SAMPLES * (reply.value or 0)), SAMPLES)
