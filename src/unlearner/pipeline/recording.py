"""Record a run's requests, their probes and their outcomes in the ledger, if the run has one."""

from unlearner.output.inventory import sha256
from unlearner.output.ledger import Ledger, StoredProbes
from unlearner.pipeline.redacting import unless_named
from unlearner.pipeline.reporting import folder_of
from unlearner.pipeline.state import RunState
from unlearner.report import read_report
from unlearner.report.files import JSON_NAME
from unlearner.targets.base import Target


def record_requests(state: RunState) -> list[int]:
    """Record the requests before any work, so that the ledger has them even if the run fails.

    Returns:
        Their numbers in the ledger, in the order of `RunState.erased`.
    """
    return [_record(state, target) for target in state.erased if state.config.ledger]


def keep_probes(state: RunState, numbers: list[int]) -> None:
    """Store each person's prompts and secrets in the ledger, for `ledger recheck`.

    A person without secrets gets an empty list, which `recheck` does not count as a pass.
    """
    if not state.config.keep_probes:
        return
    for target, number in zip(state.erased, numbers, strict=True):
        own = (p for p in state.probe_set.probes if p.secrets and p.subject == target.key)
        prompts = list(dict.fromkeys(probe.example for probe in own))
        secrets = state.probe_set.secrets.get(target.key, [])
        _ledger(state).keep_probes(number, StoredProbes(prompts=prompts, secrets=secrets))
        if not prompts:
            state.journal.warn(
                f"Request {number} of the ledger has no secrets to check later, so `ledger "
                "recheck` will not pass. --secret gives it one."
            )


def record_outcomes(state: RunState, numbers: list[int]) -> None:
    for target, number in zip(state.erased, numbers, strict=False):
        _conclude(state, target, number)


def record_finished(state: RunState) -> None:
    """Record the outcome of a run that was killed just after it published its result."""
    if state.config.ledger is None:
        return
    ledger = _ledger(state)
    recorded = {entry.report for entry in ledger.requests()} if ledger.path.exists() else set()
    for target in state.erased:
        if sha256(folder_of(target, state.config.workspace.out) / JSON_NAME) not in recorded:
            _conclude(state, target, _record(state, target))


def _record(state: RunState, target: Target) -> int:
    command, reference = state.config.command, unless_named(target.reference, state.names)
    return _ledger(state).record(
        command, target.traces(), target.rows, state.data_digests, reference=reference
    )


def _conclude(state: RunState, target: Target, number: int) -> None:
    folder = folder_of(target, state.config.workspace.out)
    outcome = read_report(folder).verdict or "not audited"
    _ledger(state).conclude(number, outcome, sha256(folder / JSON_NAME))


def _ledger(state: RunState) -> Ledger:
    assert state.config.ledger is not None
    return Ledger(state.config.ledger)
