"""Remove all forgotten text from a report, so that it can be sent to the requester."""

import hashlib
import re

from pydantic import JsonValue

from unlearner.core.text import mentions
from unlearner.core.wording import counted
from unlearner.report.schema import BASE, WITHHELD, Findings, Fingerprint, Report, RequestSummary

_STANDARD_FILE = re.compile(
    r"(adapter_|generation_|tokenizer_)?config\.json|README\.md|merges\.txt"
    r"|(adapter_model|model(-\d{5}-of-\d{5})?)\.safetensors|model\.safetensors\.index\.json"
    r"|(tokenizer|special_tokens_map|added_tokens)\.json|chat_template\.(jinja|json)"
    r"|vocab\.(json|txt|bpe)|(tokenizer|spiece|sentencepiece\.bpe)\.model|tokenizer\.model\.v\d"
)
_SAFE_FIELDS = {
    *("verdict", "created", "command", "depth", "threat", "is_behavior", "revision", "saved_as"),
    *("seed", "device", "steps", "resumed_from_step", "seconds", "versions", "privacy"),
    "is_built_in",
}
_HIDDEN_TEMPLATE = "SHA-256 "
_NO_PASSAGE_TEXT = dict.fromkeys(("prompt", "original_text", "before", "after"), "")


def is_standard(file_name: str) -> bool:
    """Whether Hugging Face's libraries chose the name, so that it says nothing of the contents."""
    return bool(_STANDARD_FILE.fullmatch(file_name))


def redacted(report: Report) -> Report:
    """Only fields with numbers or our own words are copied, so a new field is left out by default.

    People name models, files and their own methods after what is in them, so only a built-in
    method's name and settings are copied.
    """
    safe = report.model_dump(include=_SAFE_FIELDS)
    names, is_built_in, stop_reason = _names(report), report.is_built_in, report.stop_reason
    warnings = report.warnings
    if warnings and not report.redacted:
        warnings = [f"{counted(len(warnings), 'warning')} withheld, as names may occur in them."]
    return Report(
        **safe,
        redacted=True,
        subjects=[WITHHELD],
        request=report.request and _without_names(report.request, names),
        original="",
        base=report.base and WITHHELD,
        method=report.method if is_built_in else report.method and WITHHELD,
        stop_reason=_unless_naming(stop_reason, names) if is_built_in else stop_reason and WITHHELD,
        fingerprints={who: _without_text(model) for who, model in report.fingerprints.items()},
        settings={
            name: _if_number(value)
            for name, value in report.settings.items()
            if is_built_in or not report.method
        },
        warnings=warnings,
        findings=_counts_only(report.findings, names),
    )


def _names(report: Report) -> list[str]:
    """Longest first, since one name can begin another."""
    tested = [result.subject for result in report.findings.probes]
    tested += [fact.subject for fact in report.findings.facts]
    names = {*report.subjects, *report.kept, *tested}
    return sorted(names - {"", WITHHELD}, key=len, reverse=True)


def _unless_naming(sentence: str, names: list[str]) -> str:
    return WITHHELD if mentions(sentence, *names) else sentence


def _without_names(request: RequestSummary, names: list[str]) -> RequestSummary:
    """Some users name a case after the person who made the request."""
    outcomes = [
        one.model_copy(update={"reference": _unless_naming(one.reference, names)})
        for one in request.outcomes
    ]
    reference = _unless_naming(request.reference, names)
    return request.model_copy(update={"reference": reference, "outcomes": outcomes})


def _if_number(value: JsonValue) -> JsonValue:
    return value if value is None or isinstance(value, int | float) else WITHHELD


def _without_text(model: Fingerprint) -> Fingerprint:
    """A chat template can contain a system message that names the subject."""
    template = model.chat_template
    if not re.fullmatch(f"{_HIDDEN_TEMPLATE}[0-9a-f]{{64}}", template):
        template = _HIDDEN_TEMPLATE + hashlib.sha256(template.encode()).hexdigest()
    files = {n: digest for n, digest in model.files.items() if is_standard(n.removeprefix(BASE))}
    # In the order of their digests, since that of their names would hint at them.
    others = sorted(
        (BASE if name.startswith(BASE) else "", digest)
        for name, digest in model.files.items()
        if name not in files
    )
    files |= {f"{folder}{WITHHELD} {n}": digest for n, (folder, digest) in enumerate(others, 1)}
    return Fingerprint(
        files=files, complete=model.complete, chat_template=template, end_tokens=model.end_tokens
    )


def _counts_only(findings: Findings, names: list[str]) -> Findings:
    # The user names a task, and its metrics, in a file of their own.
    tasks = [measure.title for measure in findings.measures if measure.name.startswith("task ")]
    numbered = {title: f"Task {number}" for number, title in enumerate(tasks, 1)}
    openings = {f"{title} ": f"{number} " for title, number in numbered.items()}
    openings |= {f"{name}: ": "One subject: " for name in names}

    def nameless(sentence: str) -> str:
        old = next(filter(sentence.startswith, openings), "")
        return _unless_naming(openings.get(old, "") + sentence.removeprefix(old), names)

    is_fitted = not findings.judge or findings.judge.startswith("Fitted on ")
    return Findings(
        **findings.model_dump(
            include={"checks", "remaining", "remaining_measure", "unseen", "thin", "membership"}
        ),
        reasons=list(map(nameless, findings.reasons)),
        measures=[
            measure.model_copy(update={"name": f"task {title}", "title": title})
            if (title := numbered.get(measure.title))
            else measure
            for measure in findings.measures
        ],
        passages=[passage.model_copy(update=_NO_PASSAGE_TEXT) for passage in findings.passages],
        curves=[c.model_copy(update={"note": nameless(c.note)}) for c in findings.curves],
        not_run=[c.model_copy(update={"reason": nameless(c.reason)}) for c in findings.not_run],
        # A classifier's name and label say what the behaviour is.
        judge=nameless(findings.judge) if is_fitted else "A text classifier.",
    )
