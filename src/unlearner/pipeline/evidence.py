"""What a run leaves besides its report: a signed receipt, the details, and a ledger's entries."""

from pathlib import Path

from unlearner.core.digests import sealed
from unlearner.core.files import replacing
from unlearner.core.folding import as_name
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger
from unlearner.output.stored_probes import StoredProbes
from unlearner.pipeline.batches import folder_of
from unlearner.pipeline.redacting import unless_named
from unlearner.pipeline.state import RunState
from unlearner.report import Report, read_report
from unlearner.report.files import JSON_NAME
from unlearner.report.page import render_page
from unlearner.targets.base import Target


def signer(state: RunState) -> str:
    if (path := state.config.output.sign) is None:
        return ""
    from unlearner.output import signing

    return signing.public_part(signing.read_private_key(path))


def sign(state: RunState, report: Report, folder: Path) -> None:
    if (path := state.config.output.sign) is not None:
        from unlearner.output import signing

        request = sealed("\n".join(map(as_name, state.target.titles)))
        key = signing.read_private_key(path)
        signing.write_receipt(folder, report, request, state.data_digests, key)


def write_details(state: RunState, whole: Report) -> None:
    output = state.config.output
    if output.details is not None:
        path = Path(output.details).expanduser()
        is_json = path.suffix.lower() == ".json"
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, overwrite=output.overwrite or output.resume) as draft:
            draft.write_bytes(
                (whole.model_dump_json(indent=2) if is_json else render_page(whole)).encode()
            )


def record_request(state: RunState) -> list[int]:
    """Before any work, so that a run that fails still leaves its requests on record."""
    return [_record(state, target) for target in state.erased if state.config.output.ledger]


def keep_probes(state: RunState) -> None:
    """Store every plain prompt on each person, so that a later model can be asked the same."""
    for target, number in zip(state.erased, state.ledger_numbers, strict=True):
        own = (p for p in state.probe_set.probes if p.secrets and p.subject == target.key)
        if prompts := list(dict.fromkeys(probe.example for probe in own)):
            secrets = state.probe_set.secrets[target.key]
            _ledger(state).keep_probes(number, StoredProbes(prompts=prompts, secrets=secrets))
        else:
            state.journal.warn(f"Request {number} of the ledger has no secrets to check later.")


def record_outcome(state: RunState) -> None:
    for target, number in zip(state.erased, state.ledger_numbers, strict=False):
        _conclude(state, target, number)


def record_finished(state: RunState) -> None:
    """For a run that was killed after it had published its result, and is now resumed."""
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
