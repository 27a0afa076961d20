"""What a run leaves besides its report: a signed receipt, the details, and a ledger's entries."""

from pathlib import Path

from unlearner.core.digests import sealed
from unlearner.core.files import replacing
from unlearner.core.folding import as_name
from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger
from unlearner.pipeline.state import RunState
from unlearner.report import Report
from unlearner.report.files import JSON_NAME
from unlearner.report.page import render_page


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


def record_request(state: RunState) -> int:
    """Before any work, so that a run that fails still leaves its request on record."""
    if (path := state.config.output.ledger) is None:
        return 0
    target = state.target
    return Ledger.at(path).record("forget", target.traces(), target.rows, state.data_digests)


def record_finished(state: RunState, report: Report) -> None:
    """For a run that was killed after it had published its result, and is now resumed."""
    if (path := state.config.output.ledger) is None:
        return
    ledger, written = Ledger.at(path), sha256(state.config.output.folder / JSON_NAME)
    is_recorded = ledger.path.exists() and any(e.report == written for e in ledger.requests())
    if not is_recorded:
        record_outcome(state, record_request(state), report)


def record_outcome(state: RunState, request: int, report: Report) -> None:
    if (path := state.config.output.ledger) is not None:
        written = sha256(state.config.output.folder / JSON_NAME)
        Ledger.at(path).conclude(request, report.verdict or "not audited", written)
