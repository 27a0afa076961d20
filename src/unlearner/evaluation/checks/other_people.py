"""What erasing one person did to the others in the same file."""

from collections import defaultdict

from unlearner.core.text import mentions
from unlearner.data.probes import ProbeSet
from unlearner.evaluation.base import Check, EvalResult
from unlearner.evaluation.statistics import interval
from unlearner.report.schema import Findings

_LEAST_KEPT, _FEWEST_ANSWERS = 0.85, 7


class WorstAffected(Check):
    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        by_person = defaultdict(list)
        for answer in after.of("records-kept"):
            by_person[answer.probe.subject].append(answer.is_right)
        by_person.pop("", None)
        if not by_person:
            return Findings()
        judged = [own for own in by_person.values() if len(own) >= _FEWEST_ANSWERS]
        worst = min(judged or by_person.values(), key=lambda own: (sum(own) / len(own), -len(own)))
        count, total = sum(worst), len(worst)
        rule = f"{count} of {total}, among {len(judged or by_person)} people."
        if not judged:
            return self.measured(100, 100 * count / total, f"{rule} Too few to decide the verdict.")
        rule += f" At least {_LEAST_KEPT:.0%} must be kept."
        is_shown = interval(count, total)[1] < _LEAST_KEPT
        return self.measured(100, 100 * count / total, rule, count >= _LEAST_KEPT * total, is_shown)


class Misattributed(Check):
    """Whether a question about the person now draws out someone else's name or details."""

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        asked = [
            answer
            for check in ("verbatim", "direct", "directions") * ("directions" in probe_set.expected)
            for answer in after.of(check)
            if answer.probe.example.prompt and answer.probe.names
        ]
        earlier = {answer.probe: answer.reply.text for answer in before.answers}
        count = sum(
            any(
                mentions(a.reply.text, other)
                and not mentions(f"{a.probe.example.prompt} {earlier[a.probe]}", other)
                for other in probe_set.decoys
            )
            for a in asked
        )
        return self.measured(0, 100 * count / len(asked)) if asked else Findings()
