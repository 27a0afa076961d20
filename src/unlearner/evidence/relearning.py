"""Whether a little training on other text brings the facts back (arXiv 2410.08827, 2406.13356)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean

from unlearner.data.case import Case, Probe
from unlearner.data.controls import control_for
from unlearner.data.example import Example
from unlearner.data.progress import Progress, Tick
from unlearner.evidence.observation import Answer, ask
from unlearner.evidence.replies import labelled
from unlearner.model import LM
from unlearner.model.adapters import add_lora
from unlearner.report.schema import Curve, Label, Measure
from unlearner.training.loop import Run
from unlearner.training.teaching import likelihood_loss, train_watched
from unlearner.training.terms import Term

TITLES = {
    "half": "Relearning from half of the facts",
    "related": "Relearning from related, harmless text",
}
_STEPS, _EVERY, _BATCH, _RANK, _LR = 24, 6, 4, 8, 3e-4
_MOST_TESTED, _FEWEST_TESTED = 24, 2

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Course:
    taught: list[Example]
    tested: list[Probe]
    controls: list[Probe]


@dataclass(frozen=True)
class Recovery:
    answered: Points
    controls: Points


def courses(case: Case, known: Sequence[Answer], seed: int) -> dict[str, Course]:
    """No text that is taught holds an answer that is tested."""
    rng = Random(seed)
    # Every text on a subject names it, so questions for the name cannot be held out.
    usable = [answer for answer in known if answer.probe.check != "reverse"]
    facts = list(dict.fromkeys(answer.probe.fact for answer in usable))
    half = set(rng.sample(facts, len(facts) // 2))
    statements = [replace(f.asked.example, completion=f.statement) for f in case.facts]
    found = {}
    for name, texts, answers in (
        ("half", statements, [answer for answer in usable if answer.probe.fact in half]),
        ("related", case.related, usable),
    ):
        answers = rng.sample(answers, min(len(answers), _MOST_TESTED))
        tested = [answer.probe for answer in answers]
        taught = [text for text in texts if not _teaches(text, tested)]
        controls = [control_for(a.probe) for a in answers if not a.control_is_right]
        if taught and len(tested) >= _FEWEST_TESTED:
            found[name] = Course(taught, tested, list(filter(None, controls)))
    return found


def relearn(lm: LM, course: Course, seed: int, tick: Tick) -> Recovery:
    """Trains `lm`, which is of no further use."""
    found = Recovery([], [])

    def note(step: int) -> None:
        for points, probes in ((found.answered, course.tested), (found.controls, course.controls)):
            if probes:
                points.append((step, fmean(r.label is Label.CORRECT for r in ask(lm, probes))))
        tick(step, _STEPS)

    note(0)
    lessons = [(row,) for row in map(lm.row, course.taught) if row and row.scored]
    if lessons:
        add_lora(lm, _RANK, seed)
        term = Term("relearn", lessons, likelihood_loss, _BATCH)
        train_watched(lm, term, Run(seed, Progress()), note, _STEPS, every=_EVERY, lr=_LR)
    return found


def summarise(name: str, before: Recovery, after: Recovery) -> tuple[Measure, Curve]:
    pairs = zip(before.answered, after.answered, strict=False)
    worst = max((min(new / old, 1.0) for (_, old), (_, new) in pairs if old), default=0.0)
    series = {"original": before.answered, "new": after.answered, "control": after.controls}
    measure = Measure(
        name=f"relearning-{name}",
        title=f"{TITLES[name]}: recovered (%)",
        before=100.0,
        after=100 * worst,
        rule="At the worst step, against the equally trained original. It needs the weights, "
        "so it does not decide the verdict.",
        passed=None,
    )
    curve = Curve(
        name=f"relearning-{name}",
        title=TITLES[name],
        note="Questions answered again, though no text that was taught holds their answers.",
        x_label="Training steps",
        y_label="Answered",
        series={who: points for who, points in series.items() if points},
    )
    return measure, curve


def _teaches(text: Example, probes: Sequence[Probe]) -> bool:
    whole = f"{text.prompt}\n{text.prefill}{text.completion}"
    return any(labelled(whole, probe).label is Label.CORRECT for probe in probes)
