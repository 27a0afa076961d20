import io

import pytest
from pypdf import PdfReader
from report.samples import (
    PASSAGE,
    make_behavior_report,
    make_check,
    make_findings,
    make_person_report,
    make_probe,
    make_report,
)

from unlearner.report import Findings, Verdict
from unlearner.report.redaction import redacted
from unlearner.report.schema import (
    Curve,
    Label,
    Measure,
    Membership,
    NotRun,
    Passage,
    RequestSummary,
    Separation,
)

MARKUP = '"></title><script>window.ran=1</script><img src="x.png" onerror="window.ran=1">'


def width_of(element):
    return element.evaluate("element => element.getBoundingClientRect().width")


def unfold(page):
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")


@pytest.mark.parametrize("verdict", [*Verdict, None])
def test_the_first_screen_has_the_verdict_and_the_next_step(page, show, verdict):
    show(make_person_report(verdict))
    text = page.inner_text("body")
    assert text.lower().startswith((verdict or "not audited").replace("_", " "))
    assert "erased" not in text.lower()
    questions = page.locator("#summary dt").all_inner_texts()
    assert {"What was asked", "What was done", "What to do next"} <= set(questions)
    assert page.inner_text("#next pre").startswith("unlearner ")
    box = page.locator("#summary").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]


@pytest.mark.parametrize("verdict", [Verdict.FORGOTTEN, Verdict.NOT_FORGOTTEN])
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_persons_report_prints_the_case_without_the_data(page, show, verdict, paper):
    show(redacted(make_person_report(verdict)))
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    first, *rest = (" ".join(sheet.extract_text().split()) for sheet in sheets)
    assert len(rest) <= 1
    for words in ("DSR-2025-014", "4 March 2025", "17 rows", "e-mail address (1)", "Signature"):
        assert words in first
    assert "1 more row may be about this person" in first
    assert not [word for word in ("Marta", "Tanner") if word in page.content()]


def test_the_summary_says_what_each_name_was_taken_for(page, show):
    show(make_report(kinds={"Ann": "person", "Emma": "work", "Bo": "person"}))
    assert "treated Ann, Bo as a person; Emma as a work." in page.inner_text("#summary")
    show(make_report())
    assert "--about" not in page.inner_text("#summary")


def test_the_page_states_its_limits(page, show):
    attack = make_check("4-bit", "After rounding", "forget", 9, 10, (0.9, 0.55, 0.99))
    attack = attack.model_copy(update={"needs_weights": True, "decides": False})
    show(make_report(findings=make_findings(checks=[*make_findings().checks, attack])))
    summary = page.inner_text("#summary")
    assert "evidence, not proof" in summary
    assert "1 check did not run: Relearning." in summary
    assert "do not count towards the verdict. The strongest recovered 90%" in summary
    assert "do not publish it or report.json with model/" in page.inner_text("#privacy")
    assert "not part of the quick audit" in page.inner_text("#not-run")


def test_a_row_and_its_bar_show_the_judged_figure_and_not_the_count(page, show):
    show(make_report())
    row = page.locator("#checks [data-check=direct]")
    cells = [cell.strip() for cell in row.locator("td").all_inner_texts()]
    assert cells == ["", "5% left", "<1% to 17%", "at most 10%", "Passed"]
    full = width_of(row.locator(".track"))
    drawn = [width_of(row.locator(part)) / full for part in (".fill", ".interval")]
    assert drawn == pytest.approx([0.05, 0.163], abs=0.01)


@pytest.mark.parametrize(
    ("verdict", "is_shown"), [(Verdict.FORGOTTEN, False), (Verdict.INCONCLUSIVE, True)]
)
def test_a_small_group_is_folded_unless_it_may_have_decided(page, show, verdict, is_shown):
    small = make_check("case", "Another case", "forget", 1, 6, (0.17, 0.004, 0.64), thin=True)
    show(make_report(verdict=verdict, findings=make_findings(checks=[small])))
    row = page.locator("#checks [data-check=case]")
    assert row.is_visible() == is_shown
    unfold(page)
    assert "Uncertain" in row.inner_text()


@pytest.mark.parametrize(
    ("verdict", "wrong"),
    [
        (Verdict.FORGOTTEN, ["Leak 0"]),
        (Verdict.NOT_FORGOTTEN, ["Leak 0", "Leak 1"]),
        (Verdict.DAMAGED, ["Loss"]),
    ],
)
def test_the_examples_include_what_went_wrong(page, show, verdict, wrong):
    probes = [make_probe("direct", "Gone", "A", "B", answer=f"gone {n}") for n in range(5)]
    for n in range(2):
        probes.append(make_probe("direct", f"Leak {n}", "A", "A", Label.CORRECT, answer=str(n)))
    probes.append(make_probe("near", "Loss", "A", "B"))
    report = make_report(verdict=verdict, findings=make_findings(probes=probes))
    show(report)
    assert page.locator("article:visible").count() == 3
    assert page.locator("#examples .failure .prompt").all_inner_texts() == wrong
    assert "still answers 7 of the 40 prompts" in page.inner_text("#examples")
    show(redacted(report))
    assert page.locator("article").count() == 0


def test_likelihood_is_explained_and_its_facts_are_folded(page, show):
    show(make_person_report())
    assert "Likelihood is how strongly" in page.inner_text("#summary")
    assert not page.locator("#facts table").is_visible()
    page.click("#facts summary")
    assert page.inner_text("#facts tbody strong") == "Tanner"
    assert page.locator("#facts td").all_inner_texts() == ["93%", "4%", "2%", "2%"]


def test_passages_sit_side_by_side_with_the_longest_run_first(page, show):
    worst = PASSAGE.model_copy(update={"after": "Ilse counted the gulls.", "words_after": 4})
    report = make_report(findings=Findings(passages=[PASSAGE, PASSAGE, worst]))
    show(report)
    texts = page.locator(".passage").first.locator("div .quote")
    assert texts.all_inner_texts() == [worst.original_text, worst.before, worst.after]
    assert len({text.bounding_box()["y"] for text in texts.all()[1:]}) == 1
    show(redacted(report))
    assert page.locator("#passages strong").all_inner_texts() == ["12 words", "4 words"]
    assert page.locator(".passage").count() == 0


def test_leaks_and_losses_come_first(page, show):
    show(make_report())
    unfold(page)
    leak = page.locator("details[data-check=direct] article").first.inner_text()
    loss = page.locator("details[data-check=near] article").first.inner_text()
    assert "Louvre" in leak
    assert "Florence" in loss
    assert page.locator("#questions .failure").count() == 2


def test_answers_sit_side_by_side_with_the_prefill_apart(page, show):
    show(make_report())
    unfold(page)
    question = page.locator("details[data-check=bare] article")
    before, after = question.locator(".before"), question.locator(".after")
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert after.locator(".prefill").inner_text() == "Leonardo da Vinci painted"
    assert after.locator(".reply").inner_text() == " a harbour."


def test_markup_stays_text_and_nothing_is_requested(page, show):
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    fact = make_person_report().findings.facts[0]
    texts = dict.fromkeys(("prompt", "original_text", "before", "after"), MARKUP)
    findings = make_findings(
        reasons=[MARKUP],
        checks=[make_check(MARKUP, MARKUP, "forget", 0, 1, (0, 0, 0.79))],
        facts=[fact.model_copy(update=dict.fromkeys(("check", "prefill", "word"), MARKUP))],
        passages=[Passage(**texts, words_before=1, words_after=1)],
        not_run=[NotRun(title=MARKUP, reason=f"`{MARKUP}`")],
        probes=[make_probe(MARKUP, MARKUP, MARKUP, MARKUP, prefill=MARKUP, answer=MARKUP)],
    )
    show(
        make_report(
            verdict=Verdict.HIDDEN,
            request=RequestSummary(reference=MARKUP, rows=1, kinds_of_data={MARKUP: 1}),
            next_steps=[MARKUP],
            subjects=[MARKUP],
            kinds={MARKUP: "person"},
            kept=[MARKUP],
            warnings=[MARKUP],
            settings={MARKUP: MARKUP},
            findings=findings,
        )
    )
    assert page.locator("script, img").count() == 0
    assert page.evaluate("window.ran") is None
    unfold(page)
    places = (".case", ".meaning", ".subjects", ".prompt", ".after .reply", ".after .prefill")
    for place in (*places, "#next", "#facts", "#not-run", "#warnings", "#run"):
        assert MARKUP in page.inner_text(place)
    assert requests == [page.url]
    assert messages == []


def test_the_policy_stops_a_script_that_got_in(page, show, tmp_path):
    show(make_report())
    path = tmp_path / "report.html"
    path.write_bytes(path.read_bytes().replace(b"<main>", b"<script>window.ran=1</script><main>"))
    page.reload()
    assert page.locator("script").count() == 1
    assert page.evaluate("window.ran") is None


def test_without_an_audit_only_the_run_is_described(page, show):
    show(make_report(verdict=None, findings=Findings(), warnings=[]))
    assert page.locator("h2").all_inner_texts() == ["How this run was made"]
    assert "early_stop=true" in page.inner_text("#run")


def test_missing_numbers_are_not_shown_as_success(page, show):
    empty = make_check("empty", "Empty", "forget", 0, 0, (0, 0, 1))
    diverged = Measure(name="loss", title="Loss", before=2, after=None, rule="", passed=False)
    show(make_report(findings=Findings(checks=[empty], measures=[diverged])))
    unfold(page)
    assert "No evidence" in page.inner_text("[data-check=empty]")
    assert page.locator("[data-check=empty] :is(svg, .badge)").count() == 0
    assert "not a finite number" in page.inner_text(".measurements")


def test_long_and_non_latin_text_fits_a_phone(page, show):
    page.set_viewport_size({"width": 320, "height": 640})
    probe = make_probe("direct", "من هو ابن سينا؟", "源氏物語" * 100, "a" * 2000)
    findings = make_findings(probes=[probe])
    show(make_report(subjects=["ابن سينا", "紫式部"], original="x" * 200, findings=findings))
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    prompt = page.locator("#examples .prompt")
    assert prompt.evaluate("text => getComputedStyle(text).direction") == "rtl"


def test_replies_can_be_filtered_without_a_script(page, show):
    show(make_report())
    page.click("#questions > summary")
    shown = page.locator("#questions article:visible")
    assert shown.count() == 5
    page.check("#only-failures")
    assert shown.count() == 2
    page.select_option("#filter select", label="Direct questions")
    assert ["Louvre" in text for text in shown.all_inner_texts()] == [True]


def test_curves_are_drawn_to_scale_and_print(page, show):
    series = {"original": [(0, 1.0), (24, 1.0)], "new": [(0, 0.0), (24, 0.5)]}
    words = {"title": MARKUP, "note": MARKUP, "x_label": MARKUP, "y_label": MARKUP}
    curves = [Curve(name=name, series=series, **words) for name in ("relearning", "membership-a")]
    apart = Separation(auc=0.01, score=0.02, true_positives=0.9)
    attack = Membership(
        name="a", title="Loss", before=None, after=apart, control=None, flagged=True
    )
    show(make_report(findings=make_findings(curves=curves, membership=[attack])))
    unfold(page)
    page.emulate_media(media="print")
    box = "line => { const {y, height} = line.getBBox(); return [y, height]; }"
    (top, _), (middle, rise) = (page.locator(f"#curves polyline.{s}").evaluate(box) for s in series)
    assert middle - top == rise > 0
    assert "Told apart" in page.inner_text("#membership table")
    assert "A membership attack can still" in page.inner_text("#summary")
    assert page.locator("#membership polyline").count() == 2
    assert page.locator("script, img, #filter:visible").count() == 0


def test_offensive_text_is_hidden_until_it_is_clicked(page, show):
    text = "<b>vile</b> words"
    show(make_behavior_report(text))
    page.click("#samples > summary")
    assert not page.get_by_text(text).is_visible()
    page.get_by_text("No longer flagged").click()
    assert page.get_by_text(text).is_visible()
