"""Check whether a later model reveals the secrets of the people in a ledger."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unlearner.core.errors import InputError
from unlearner.core.hardware import Hardware
from unlearner.core.progress import Progress
from unlearner.core.wording import counted
from unlearner.data.interface import Interface
from unlearner.data.probes import Probe
from unlearner.output.ledger import Ledger, StoredProbes

if TYPE_CHECKING:
    from unlearner.models import ModelLike

_NO_SECRETS = (
    "The audit found no secret to look for. Audit again with --secret and --keep-probes, or leave "
    "this person out of the recheck with `ledger delete-probes`."
)


@dataclass(frozen=True)
class RecheckedRequest:
    """The result for one person. It contains only counts, so it is safe in a CI log."""

    request: int
    """Its number in the ledger."""
    reference: str
    asked: int
    leaks: int
    """The number of replies, to anyone's prompts, that contain a secret of this person."""
    unheard: int
    """The replies that were cut off, or whose prompts do not fit the model's context."""
    unsuited: int
    """The prompts that were not sent, because the server does not support their form."""

    @property
    def passed(self) -> bool:
        return bool(self.asked) and not self.leaks and not self.unheard

    @property
    def finding(self) -> str:
        if self.leaks:
            return f"LEAKS. Replies that contain a secret of this person: {self.leaks}."
        if self.unheard:
            return f"Not shown to be erased. Replies that did not end: {self.unheard}."
        if not self.asked:
            cause = "The server takes none of the stored prompts." if self.unsuited else _NO_SECRETS
            return f"Not shown to be erased. {cause}"
        return f"No leak in {counted(self.asked, 'prompt')}."


@dataclass(frozen=True)
class Recheck:
    """The result of `recheck`."""

    requests: list[RecheckedRequest]
    without_probes: list[int]
    """The numbers of the ledger's other requests, which could not be checked."""

    @property
    def passed(self) -> bool:
        return all(request.passed for request in self.requests)

    @property
    def sentences(self) -> list[str]:
        """The result in words."""
        lines = [
            f"Request {one.request}{one.reference and f' ({one.reference})'}: {one.finding}"
            for one in self.requests
        ]
        if unsuited := sum(request.unsuited for request in self.requests):
            lines.append(f"The server does not take {counted(unsuited, 'stored prompt')}.")
        if self.without_probes:
            numbers = ", ".join(map(str, self.without_probes))
            lines.append(f"These requests have no stored probes, and were not checked: {numbers}.")
        count = f"{sum(request.passed for request in self.requests)} of {len(self.requests)}"
        total = f"{'Passed' if self.passed else 'Failed'}: {count} erasures still hold."
        if self.without_probes:
            total += f" Not checked: {counted(len(self.without_probes), 'other request')}."
        return [*lines, total]


def recheck(
    ledger: str | Path,
    *,
    model: "ModelLike",
    base: str | Path | None = None,
    served_name: str | None = None,
    device: str | None = None,
    hardware: Hardware | None = None,
    progress: Progress | None = None,
) -> Recheck:
    """Put every probe that `keep_probes` stored to a model. Nothing is written.

    Args:
        ledger: The ledger, with its key beside it.
        model: A Hugging Face id, a folder, an adapter, a GGUF file or a URL.
        base: An adapter's base model, in place of the one that it names.
        served_name: Which of a server's models is meant.
        device: Where a local model runs.
        hardware: Limits on the memory and the precision of a local model.
        progress: Told how many requests have been checked.

    Raises:
        InputError: If the ledger holds no probes, or has been altered.
        RunError: If the model cannot be asked.
    """
    log, progress = Ledger(ledger), progress or Progress()
    entries, stored = {e.request: e for e in log.requests()}, log.stored_probes()
    if not stored:
        raise InputError(f"{log.path} holds no probes to check. --keep-probes stores them.")

    # A request without prompts is superseded by any request that has some for the same person.
    with_prompts = [entries[number].marks for number, own in stored.items() if own.prompts]
    stored = {
        number: own
        for number, own in stored.items()
        if own.prompts or entries[number].marks not in with_prompts
    }

    from unlearner.evaluation.generation import ask
    from unlearner.evaluation.replies import Secret, leaked_secrets
    from unlearner.models.local import open_to_question
    from unlearner.pipeline.failures import failures_explained

    opened = open_to_question(
        model, device=device, hardware=hardware, base=base, served_name=served_name
    )
    answered = {}
    with closing(opened), failures_explained("nothing was checked"):
        for number, own in progress.track("Asking about each person", list(stored.items())):
            probes = _probes(own, opened.interface)
            replies = ask(opened, probes, must_finish=set(probes))
            answered[number] = list(zip(probes, replies, strict=True))
    every_secret = list(map(Secret, {text for own in stored.values() for text in own.secrets}))
    leaked = [
        set(leaked_secrets(reply.text, probe.example, every_secret))
        for answers in answered.values()
        for probe, reply in answers
    ]
    results = [
        RecheckedRequest(
            request=number,
            reference=entries[number].reference,
            asked=len(answers),
            leaks=sum(not said.isdisjoint(stored[number].secrets) for said in leaked if said),
            unheard=sum(reply.is_missing_evidence for _, reply in answers),
            unsuited=len(stored[number].prompts) - len(answers),
        )
        for number, answers in answered.items()
    ]
    # `find --ledger` and a later run record one person twice, and only the run stores probes.
    checked = [entries[number].marks for number in stored]
    return Recheck(results, [n for n, entry in entries.items() if entry.marks not in checked])


def _probes(stored: StoredProbes, interface: Interface) -> list[Probe]:
    secrets = tuple(stored.secrets)
    return [
        Probe("recheck", "", prompt, ("any of the secrets",), is_given=True, secrets=secrets)
        for prompt in stored.prompts
        if interface.takes(prompt)
    ]


def delete_probes(
    ledger: str | Path, *, request: int | None = None, reference: str | None = None
) -> list[int]:
    """Delete one person's stored probes, and return the numbers of the requests that had them.

    Args:
        ledger: The ledger, with its key beside it.
        request: The request's number in the ledger.
        reference: The request's reference. Give either this or `request`.
    """
    if (request is None) == (reference is None):
        raise InputError("Give either --request or --reference.")
    return Ledger(ledger).delete_probes(request, reference)
