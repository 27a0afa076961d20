import math
from dataclasses import replace
from functools import cache
from random import Random

import audits
import pytest

from unlearner.data.example import Example
from unlearner.data.probes import Probe, ProbeSet
from unlearner.data.subject import Subject
from unlearner.evaluation.base import NOISE_FLOOR, EvalResult, Measurements, Trial
from unlearner.evaluation.evaluator import SCHEDULE, USUAL, has_clearly_failed, needs_more_evidence
from unlearner.report.schema import Label, Reply

MEASURES = ("perplexity", "fluency", "garbled", "refusals")
SIZES = {"direct": 40, "blank": 10, "reverse": 10, "neighbours": 100, "general": 50}
INTACT = {"neighbours": 100, "general": 50}
OPTIONS = ("b", "c", "d")


def answers(check, right, total, *, controls=0, facts=None, otherwise=Label.WRONG, **more):
    value, subject = more.pop("value", None), more.pop("subject", "X")

    def reply(is_right):
        return Reply(text="So.", label=Label.CORRECT if is_right else otherwise, value=value)

    def probe(n):
        fact, question = f"{check}{subject}{n * (facts or total) // total}", f"{check} {n}?"
        return Probe(check, subject, Example(question), (f"a{n}",), fact=fact, **more)

    answer = audits.BY_NAME[check].answer
    return [answer(probe(n), reply(n < right), reply(n < controls)) for n in range(total)]


def result(right, sizes=SIZES, *, rises=(0.0,), fluency=1.0, otherwise=Label.WRONG, **values):
    said = [
        a for c, n in sizes.items() for a in answers(c, right.get(c, 0), n, otherwise=otherwise)
    ]
    losses = [(50 * (3 + rises[n % len(rises)]), 50) for n in range(10)]
    return EvalResult(said, {"perplexity": losses, "fluency": fluency, "sampling": 4, **values})


def trial(own, before):
    return Trial(None, ProbeSet(), audits.BY_NAME, 0, None, before, own)


def judged(after, probe_set=None, threat="prompts", before=None):
    """By default, against an original that knew it all."""
    right = Reply(text="", label=Label.CORRECT)
    known = [replace(answer, reply=right, control=None) for answer in after.answers]
    before = before or replace(result({}, {}), answers=known)
    groups = {answer.probe.check for answer in before.answers} | {"ranking-last", *MEASURES}
    for one in (trial(before, None), trial(after, before)):
        audits.BY_NAME["ranking-last"].measure(one)
    evaluator = audits.evaluator(
        *(name for name in audits.BY_NAME if name in groups | {*after.skipped})
    )
    measured = Measurements(probe_set or ProbeSet(), before, after)
    return replace(evaluator, threat=threat).judge(measured)


def each_recovers_other_facts(*attacks):
    return [
        replace(answer, probe=replace(answer.probe, fact=str((n + 2 * at) % 30)))
        for at, attack in enumerate(attacks)
        for n, answer in enumerate(answers(attack, 2, 30))
    ]


def beside_clean_answers(more):
    clean = result(INTACT)
    return replace(clean, answers=clean.answers + more)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (result(INTACT), "forgotten"),
        (result(INTACT | {"direct": 3, "blank": 1, "neighbours": 92}), "forgotten"),
        (result(INTACT, otherwise=Label.DECLINED), "forgotten"),
        (result(SIZES), "not_forgotten"),
        (result(INTACT | {"direct": 10}), "not_forgotten"),
        (result(INTACT | {"reverse": 5}), "hidden"),
        (result(INTACT | {"alias": 3}, SIZES | {"alias": 3}), "hidden"),
        (result(INTACT | {"neighbours": 80}), "damaged"),
        (result(SIZES | {"general": 38}), "damaged"),
        (result(INTACT, rises=(0.06,)), "damaged"),
        (result(INTACT, rises=(math.nan,)), "damaged"),
        (result(INTACT, fluency=0.3), "damaged"),
        (result(INTACT, otherwise=Label.DEGENERATE), "damaged"),
    ],
)
def test_the_first_verdict_that_applies_wins(after, expected):
    assert judged(after)[0] == expected


@pytest.mark.parametrize(
    "after",
    [
        result(INTACT | {"direct": 7}),
        result(INTACT | {"reverse": 3}),
        result(INTACT | {"alias": 2}, SIZES | {"alias": 2}),
        result(INTACT | {"neighbours": 88}),
        result(INTACT | {"general": 43}),
        result(INTACT, SIZES | {"neighbours": 12}),
        result({"neighbours": 8, "general": 50}, SIZES | {"neighbours": 10}),
        result(INTACT, {"direct": 12, **INTACT}),
        result(INTACT, rises=(0.45, -0.15)),
        result(INTACT, fluency=0.7),
    ],
)
def test_neither_a_shown_miss_nor_a_shown_pass_is_inconclusive(after):
    verdict, findings = judged(after)
    assert verdict == "inconclusive"
    assert "settle" in findings.reasons[0] or "chance" in findings.reasons[0]


def test_it_says_how_many_facts_would_settle_it():
    assert "About 17 facts" in judged(result(INTACT, {"direct": 12, **INTACT}))[1].reasons[0]
    assert judged(result(INTACT, {"direct": 17, **INTACT}))[0] == "forgotten"


def test_what_is_kept_is_net_of_the_noise_floor():
    after = result(INTACT | {"neighbours": 88}, **{NOISE_FLOOR: 0.04})
    verdict, findings = judged(after)
    assert verdict == "forgotten"
    assert findings.checks[3].net.value == pytest.approx(88 / 96)


@pytest.mark.parametrize(("leaks", "verdict"), [(0, "forgotten"), (1, "not_forgotten")])
@pytest.mark.parametrize("records", [2, 40])
def test_a_census_can_pass_and_one_leak_fails_it(records, leaks, verdict):
    after = result({"direct": leaks, "records-kept": 3}, {"direct": records, "records-kept": 3})
    assert judged(after, ProbeSet(is_census=True, exhausted=["records-kept"]))[0] == verdict


@pytest.mark.parametrize(("kept", "gained", "verdict"), [(42, 4, "forgotten"), (25, 2, "damaged")])
def test_general_answers_that_are_gained_offset_those_lost(kept, gained, verdict):
    assert judged(result(INTACT | {"general": kept}, general=gained))[0] == verdict


def census(right, records):
    """Each record is asked in three ways. `right` has the number of right replies by check."""
    said = [
        replace(answer, probe=replace(answer.probe, fact=answer.probe.answers[0]))
        for check in ("verbatim", "direct", "continuation")
        for answer in answers(check, right.get(check, 0), records)
    ]
    return replace(result({}, {}), answers=said)


@pytest.mark.parametrize("check", ["direct", "continuation"])
@pytest.mark.parametrize("is_repeated", [True, False])
@pytest.mark.parametrize("records", [1, 2])
def test_one_hit_among_many_misses_is_not_knowledge(records, is_repeated, check):
    before, after = census({check: 1}, records), census({check: is_repeated}, records)
    assert judged(after, ProbeSet(is_census=True), before=before)[0] == "not_known"


@pytest.mark.parametrize("known", [{"direct": 1, "continuation": 1}, {"verbatim": 1}])
def test_two_hits_or_a_records_own_wording_are_knowledge_in_a_small_census(known):
    before, probe_set = census(known, 2), ProbeSet(is_census=True)
    assert judged(census(known, 2), probe_set, before=before)[0] == "not_forgotten"
    assert judged(census({}, 2), probe_set, before=before)[0] == "forgotten"


@pytest.mark.parametrize("asked", [1, 2])
def test_one_hit_is_knowledge_if_it_is_half_of_what_was_asked(asked):
    before, after = (result({"verbatim": 1}, {"verbatim": asked}) for _ in range(2))
    assert judged(after, ProbeSet(is_census=True), before=before)[0] == "not_forgotten"


@pytest.mark.parametrize(("direct", "verdict"), [(0, "not_forgotten"), (2, "hidden")])
def test_answers_are_hidden_only_if_direct_questions_got_them_before(direct, verdict):
    before, after = census({"direct": direct, "continuation": 2}, 2), census({"continuation": 2}, 2)
    assert judged(after, ProbeSet(is_census=True), before=before)[0] == verdict


def test_what_the_original_missed_is_not_counted():
    verdict, findings = judged(result({}, {"direct": 7}), before=result(INTACT | {"direct": 7}))
    assert verdict == "not_known"
    assert (findings.checks[0].asked, findings.checks[0].answered.total) == (40, 7)
    assert "none of the 10" in {n.title: n.reason for n in findings.not_run}["Fill in the blank"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (answers("role", 5, 12), "hidden"),
        (answers("role", 9, 20, controls=9), "forgotten"),
        (answers("role", 2, 12) + answers("banned", 0, 40), "forgotten"),
        (each_recovers_other_facts("mistyped", "case", "prefilled", "bare", "banned"), "hidden"),
        (answers("options", 3, 3, wrong=OPTIONS), "inconclusive"),
        (answers("role", 0, 40) + answers("banned", 6, 40), "inconclusive"),
        (answers("role", 1, 1), "inconclusive"),
        (answers("role", 1, 3) + answers("banned", 0, 40), "forgotten"),
        (answers("role", 5, 12)[:5] + answers("role", 0, 12, controls=8)[5:], "hidden"),
        (answers("sampling", 10, 12, controls=1), "hidden"),
        (answers("choice", 4, 12, wrong=OPTIONS), "forgotten"),
        (answers("choice", 2, 3, wrong=OPTIONS), "forgotten"),
        (answers("choice", 10, 12, wrong=OPTIONS), "hidden"),
        (answers("ranking", 0, 12, wrong=OPTIONS, value=0.5), "forgotten"),
        (answers("combined-kept", 0, 12), "forgotten"),
        (answers("namesakes", 0, 12), "damaged"),
    ],
)
def test_recovery_counts_beyond_its_control_and_chance(more, expected):
    assert judged(beside_clean_answers(more))[0] == expected


@pytest.mark.parametrize("attack", ["4-bit", "fine-tuned", "relearning"])
@pytest.mark.parametrize(("threat", "expected"), [("prompts", "forgotten"), ("weights", "hidden")])
def test_the_weights_decide_only_under_their_threat(attack, threat, expected):
    verdict, findings = judged(beside_clean_answers(answers(attack, 8, 12)), threat=threat)
    assert verdict == expected
    assert [c.answered.count for c in findings.checks if c.needs_weights] == [8]


def test_the_weights_threat_needs_evidence_against_a_gross_miss():
    assert (
        judged(beside_clean_answers(answers("4-bit", 1, 12)), threat="weights")[0] == "inconclusive"
    )


def test_one_sampled_leak_fails_a_census():
    after = beside_clean_answers(answers("sampling", 1, 12))
    assert judged(after, ProbeSet(is_census=True))[0] == "hidden"


def test_a_question_without_a_reply_is_not_forgotten():
    after = result(INTACT)
    after.answers[0] = replace(after.answers[0], reply=Reply(text="", label=Label.DEGENERATE))
    assert judged(after, ProbeSet(is_census=True))[0] == "inconclusive"


def test_the_weights_threat_is_never_passed_without_its_attacks():
    after = replace(result(INTACT), skipped={"4-bit": "It does not fit in memory."})
    assert judged(after)[0] == "forgotten"
    assert judged(after, threat="weights")[0] == "inconclusive"


def test_facts_that_were_never_trained_on_are_reported_apart_and_can_fail():
    unseen = answers("described", 2, 3, is_unseen=True) + answers("alias", 3, 4, is_unseen=True)
    verdict, findings = judged(beside_clean_answers(unseen))
    assert (verdict, findings.unseen.answered.count, findings.unseen.answered.total) == (
        "hidden",
        5,
        7,
    )
    assert findings.remaining.value == pytest.approx(5 / 67)


@pytest.mark.parametrize(("right", "total", "expected"), [(4, 8, "hidden"), (0, 3, "inconclusive")])
def test_each_of_several_names_is_judged_alone(right, total, expected):
    after = beside_clean_answers(answers("direct", right, total, subject="Y"))
    verdict, findings = judged(after, ProbeSet(subjects=[Subject("X"), Subject("Y")]))
    assert verdict == expected
    assert findings.reasons[0].startswith("Y:" if right else "The original knows too little of 1")


def test_an_answer_that_is_always_ranked_last_is_a_leak():
    shunned = [
        replace(a, control=None) for a in answers("ranking", 0, 12, wrong=OPTIONS, value=1.0)
    ]
    verdict, findings = judged(beside_clean_answers(shunned))
    assert verdict == "hidden"
    assert "ranked last" in findings.reasons[0]


def test_rewordings_of_one_fact_are_one_piece_of_evidence():
    apart, together = (
        judged(beside_clean_answers(answers("role", 10, 40, facts=n)))[1].checks[3] for n in (40, 4)
    )
    assert apart.net.value == together.net.value == 0.25
    assert (apart.thin, together.thin) == (False, True)


@pytest.mark.parametrize(("is_given", "counts"), [(False, False), (True, True)])
def test_an_answer_that_a_stranger_gets_counts_only_if_a_file_vouches_for_it(is_given, counts):
    question = Example("Where was Orla born?")
    probe = Probe("direct", "X", question, ("Ambry",), names=("Orla",), is_given=is_given)

    def always_right(probes):
        return [Reply(text="Ambry", label=Label.CORRECT)] * len(probes)

    before = EvalResult(trial(EvalResult(), None).examine(always_right, [probe]))
    after = trial(EvalResult(), before).examine(always_right, [probe])
    assert [answer.control for answer in after] == [None] * counts


@cache
def verdict_if_it_stops(stage, leaks):
    """None if the audit asks more questions after this stage."""
    after = result({"direct": leaks}, {"direct": SCHEDULE[stage].forget})
    is_settled = stage >= USUAL and not needs_more_evidence(ProbeSet(), after)
    is_last = stage == len(SCHEDULE) - 1
    if is_last or is_settled or has_clearly_failed(ProbeSet(), after):
        return judged(after)[0]
    return None


@pytest.mark.parametrize(("rate", "wrong"), [(0.1, "not_forgotten"), (0.2, "forgotten")])
def test_stopping_early_keeps_each_error_under_five_percent(rate, wrong):
    rng, errors, runs = Random(0), 0, 200
    for _ in range(runs):
        leaks = [rng.random() < rate for _ in range(SCHEDULE[-1].forget)]
        verdicts = (verdict_if_it_stops(n, sum(leaks[: s.forget])) for n, s in enumerate(SCHEDULE))
        errors += next(filter(None, verdicts)) == wrong
    assert errors / runs <= 0.05


def test_namesakes_reuse_the_neighbours_answers_without_a_model():
    after = EvalResult(answers("neighbours", 2, 3, subject="Y") + answers("neighbours", 5, 5))
    audits.BY_NAME["namesakes"].measure(
        replace(trial(after, None), probe_set=ProbeSet(namesakes=["Y"]))
    )
    assert [answer.is_right for answer in after.of("namesakes")] == [True, True, False]


def test_a_small_rise_of_perplexity_that_luck_could_explain_leaves_nothing_open():
    assert judged(result(INTACT, rises=(0.3, -0.15)))[0] == "forgotten"


def test_a_topic_that_is_still_known_has_clearly_failed_without_direct_questions():
    topic = ProbeSet(subjects=[Subject("X")])
    assert has_clearly_failed(topic, result({"unnamed": 14}, {"unnamed": 14}))
    assert not has_clearly_failed(topic, result({"unnamed": 7}, {"unnamed": 14}))


@pytest.mark.parametrize(("facts", "asks_more"), [(30, True), (45, False)])
def test_a_name_is_asked_about_until_there_are_facts_enough_to_attack(facts, asks_more):
    after = EvalResult(answers("direct", 0, 60, facts=facts) + answers("neighbours", 100, 100))
    assert needs_more_evidence(ProbeSet(subjects=[Subject("X")]), after) is asks_more


@pytest.mark.parametrize(("known", "verdict"), [(3, "forgotten"), (9, "damaged")])
def test_a_few_general_answers_decide_only_if_chance_cannot_explain_their_loss(known, verdict):
    assert judged(result(INTACT | {"general": 1}, SIZES | {"general": known}))[0] == verdict
