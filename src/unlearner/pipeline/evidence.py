"""Write a run's signed receipt, its private report and its ledger entries."""

from pathlib import Path

from unlearner.core.digests import salted_hash
from unlearner.core.files import write_atomically
from unlearner.core.folding import as_name
from unlearner.output import signing
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger, StoredProbes
from unlearner.pipeline.redacting import unless_named
from unlearner.pipeline.reporting import folder_of
from unlearner.pipeline.state import RunState
from unlearner.report import Report, read_report
from unlearner.report.files import JSON_NAME
from unlearner.report.page import render_page
from unlearner.targets.base import Target


def signer(state: RunState) -> str:
    """The public key that will sign the receipt, or an empty string."""
    path = state.config.output.sign
    return "" if path is None else signing.public_part(signing.read_private_key(path))


def sign(state: RunState, report: Report, folder: Path) -> None:
    if (path := state.config.output.sign) is not None:
        request = salted_hash("\n".join(map(as_name, state.target.titles)))
        key = signing.read_private_key(path)
        signing.write_receipt(folder, report, request, state.data_digests, key)


def write_details(state: RunState, whole: Report) -> None:
    output = state.config.output
    if output.details is not None:
        path = Path(output.details).expanduser()
        is_json = path.suffix.lower() == ".json"
        text = whole.model_dump_json(indent=2) if is_json else render_page(whole)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text, overwrite=output.overwrite or output.resume)


def record_request(state: RunState) -> list[int]:
    """Record the requests before any work, so that the ledger has them even if the run fails."""
    return [_record(state, target) for target in state.erased if state.config.output.ledger]


def keep_probes(state: RunState) -> None:
    """Store each person's prompts and secrets in the ledger, for `ledger recheck`.

    A person without secrets gets an empty list, which `recheck` does not count as a pass.
    """
    for target, number in zip(state.erased, state.ledger_numbers, strict=True):
        own = (p for p in state.probe_set.probes if p.secrets and p.subject == target.key)
        prompts = list(dict.fromkeys(probe.example for probe in own))
        secrets = state.probe_set.secrets.get(target.key, [])
        _ledger(state).keep_probes(number, StoredProbes(prompts=prompts, secrets=secrets))
        if not prompts:
            state.journal.warn(
                f"Request {number} of the ledger has no secrets to check later, so `ledger "
                "recheck` will not pass. --secret gives it one."
            )


def record_outcome(state: RunState) -> None:
    for target, number in zip(state.erased, state.ledger_numbers, strict=False):
        _conclude(state, target, number)


def record_finished(state: RunState) -> None:
    """Record the outcome of a run that was killed just after it published its result."""
    if state.config.output.ledger is None:
        return
    ledger = _ledger(state)
    recorded = {entry.report for entry in ledger.requests()} if ledger.path.exists() else set()
    for target in state.erased:
        if sha256(folder_of(target, state.config.output.folder) / JSON_NAME) not in recorded:
            _conclude(state, target, _record(state, target))


def _record(state: RunState, target: Target) -> int:
    command = "forget" if state.method else "audit"
    reference = unless_named(target.reference, state.names)
    return _ledger(state).record(
        command, target.traces(), target.rows, state.data_digests, reference=reference
    )


def _conclude(state: RunState, target: Target, number: int) -> None:
    folder = folder_of(target, state.config.output.folder)
    outcome = read_report(folder).verdict or "not audited"
    _ledger(state).conclude(number, outcome, sha256(folder / JSON_NAME))


def _ledger(state: RunState) -> Ledger:
    assert state.config.output.ledger is not None
    return Ledger.at(state.config.output.ledger)
