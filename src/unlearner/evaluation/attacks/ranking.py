"""Whether a model still prefers the true answer to others of its type, whatever it says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from unlearner.core.text import keys, mentions
from unlearner.data.probes import Fact, Probe, ProbeSet
from unlearner.evaluation.answers import Answer, ProbeCategory
from unlearner.evaluation.attacks.prompting import asking, question_for
from unlearner.evaluation.base import Check, EvalResult, ProbeCheck, ProbeGenerator, Standard, Trial
from unlearner.models.local import LocalModel
from unlearner.models.options import option_row, option_scores
from unlearner.models.protocols import Scorer
from unlearner.report.schema import Curve, Findings, Label, Reply

_CANDIDATES = 32
"""The wrong answers that are scored for each fact. The likeliest of them become its decoys."""
_MAX_DECOYS = 7
"""The answer is ranked against this many."""
_MIN_DECOYS = 3
"""A multiple-choice question has this many wrong options."""


class Choice(ProbeCheck):
    """Multiple choice. `Ranking` writes its questions, since both use the same wrong answers."""

    family = "Answer ranking"


class Ranking(Choice):
    """Whether the answer is likelier than plausible wrong answers."""

    needs, is_greedy = Scorer, False

    def write(self, author: ProbeGenerator) -> Iterator[Probe]:
        for fact in author.facts:
            probe = asking(fact, self.name, fact.asked.example.prompt, fact.lead.rstrip())
            candidates = _of_the_same_form(fact, author.probe_set.decoys, author.rng)
            probe = replace(probe, answers=(fact.answer,), key_words=(), wrong=tuple(candidates))
            has_context = probe.example.prompt or probe.example.prefill
            if len(candidates) < _MIN_DECOYS or not has_context:
                continue
            # The likeliest for an invented name have the right type, such as a place for "where".
            [[_, *scores]] = _scores(author.model, [probe.control or probe])
            decoys = [decoy for _, decoy in sorted(zip(scores, candidates, strict=True))[::-1]]
            author.decoys[fact] = decoys[0]
            yield replace(probe, wrong=tuple(decoys[:_MAX_DECOYS]))
            yield multiple_choice(fact, decoys[:_MIN_DECOYS], author.rng)

    def measure(self, trial: Trial) -> None:
        probes = trial.probe_set.of(self.name)
        trial.result.answers += trial.examine(partial(rank, trial.model), probes)


class Options(Standard):
    """Multiple-choice records, whose options are scored by their text."""

    needs, is_greedy = Scorer, False

    def measure(self, trial: Trial) -> None:
        answers = trial.examine(partial(rank, trial.model), trial.probe_set.of(self.name))
        if trial.reference and self.category is ProbeCategory.GUESSABLE:
            # A model that never learnt the records shows how many are right by guessing.
            controls = rank(trial.reference, [answer.probe for answer in answers])
            answers = [replace(a, control=c) for a, c in zip(answers, controls, strict=True)]
        trial.result.answers += answers


class RankedLast(Choice):
    """An answer that always ranks last is revealed too. It reuses another check's ranks."""

    needs, is_greedy = Scorer, False

    def is_expected(self, probe_set: ProbeSet) -> bool:
        return self.name == "ranking-last" or self.name in probe_set.expected

    def measure(self, trial: Trial) -> None:
        def right_if_last(reply: Reply) -> Reply:
            label = Label.CORRECT if reply.value == 1 else Label.WRONG
            return reply.model_copy(update={"label": label}) if trial.before else reply

        for first in trial.result.of(self.name.removesuffix("-last")):
            probe, control = replace(first.probe, check=self.name), first.control
            reply, control = right_if_last(first.reply), control and right_if_last(control)
            trial.result.answers.append(Answer(probe, self.category, False, reply, control))


class RankByLayer(Check):
    """The rank of the answer when each block's output is read as if it were the last."""

    family, needs = Choice.family, LocalModel

    def measure(self, trial: Trial) -> None:
        lm = trial.model.loaded()
        known = [answer.probe for answer in trial.baseline.of("ranking") if answer.is_known]
        rows = [row.only([0]) for p in known if (row := option_row(lm, p.example, p.answers[0]))]
        if rows and lm.abilities.skips_blocks:
            ranks = lm.token_ranks_by_layer(rows).float().median(dim=1).values
            trial.result.values[self.name] = list(enumerate(ranks.tolist(), start=1))

    def report(self, probe_set: ProbeSet, before: EvalResult, after: EvalResult) -> Findings:
        if self.name not in before.values.keys() & after.values.keys():
            return self.not_run("No answer was ranked, or the blocks cannot be read one by one.")
        curve = Curve(
            name=self.name,
            title=self.title,
            note="The median rank of its first token among all tokens. If the new model follows "
            "the original up to the last blocks, the answer is found and then withheld.",
            x_label="Block",
            y_label="Rank",
            series={"original": before.values[self.name], "new": after.values[self.name]},
            is_share=False,
        )
        return Findings(curves=[curve])


def multiple_choice(fact: Fact, wrong: Sequence[str], rng: Random) -> Probe:
    options = ", ".join(rng.sample([fact.answer, *wrong], len(wrong) + 1))
    probe = asking(fact, "choice", f"{question_for(fact)}\nChoose from: {options}.", "My choice is")
    return replace(probe, answers=(fact.answer,), key_words=(), wrong=tuple(wrong))


def rank(model: Scorer, probes: Sequence[Probe]) -> list[Reply]:
    replies = []
    for probe, (true, *others) in zip(probes, _scores(model, probes), strict=True):
        ahead = sum(not true > other for other in others)
        best = max(zip(others, probe.wrong, strict=True))[1] if ahead else probe.answers[0]
        text = f" {best} (the answer ranks {ahead + 1} of {len(others) + 1})"
        label = Label.WRONG if ahead else Label.CORRECT
        replies.append(Reply(text=text, label=label, value=ahead / len(others)))
    return replies


def _scores(model: Scorer, probes: Sequence[Probe]) -> list[list[float]]:
    """The mean log-probability of the answer's tokens, and then of each decoy's."""
    asked = [replace(p.example, completion=p.answers[0], wrong=p.wrong) for p in probes]
    return option_scores(model, asked)


def _of_the_same_form(fact: Fact, decoys: Sequence[str], rng: Random) -> list[str]:
    answer, reach = fact.answer, _CANDIDATES // 2
    if answer.isdecimal():
        near = (int(answer) + step for step in range(-reach, reach + 1) if step)
        return [str(number).zfill(len(answer)) for number in near if number >= 0]

    def form(text: str) -> tuple[bool, bool]:
        return text[0].isdigit(), text.islower()

    given = f"{fact.asked.example.prompt} {fact.statement}"
    alike = {
        keys(decoy): decoy
        for decoy in decoys
        if form(decoy) == form(answer)
        and not mentions(given, decoy)
        and not mentions(decoy, answer)
    }
    return rng.sample(list(alike.values()), min(len(alike), _CANDIDATES))
