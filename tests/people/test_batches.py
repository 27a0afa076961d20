import json
import shutil
from types import SimpleNamespace

import fine_tunes
import pytest
import tiny
import torch
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from mock_server import completion, serving
from transformers import AutoModelForCausalLM

import unlearner
from unlearner import InputError
from unlearner.data.example import Example
from unlearner.models import LM
from unlearner.output.ledger import Ledger
from unlearner.output.signing import public_part
from unlearner.pipeline.reporting import as_overview
from unlearner.report import Verdict, read_report
from unlearner.training.terms import Batch

CUSTOMERS = {
    "Greta Olsen": ("4817", "Zumbrix"),
    "Pavel Novak": ("9253", "Quoxley"),
    "Hanna Weber": ("6074", "Jaffrow"),
    "Louis Moreau": ("3591", "Wixmund"),
    "Karin Lund": ("7138", "Fezzark"),
}
RECORDS = [
    record
    for name, (code, dog) in CUSTOMERS.items()
    for record in [(f"Door of {name}?", f"It is {code}."), (f"Dog of {name}?", f"It is {dog}.")]
]
PEOPLE = {"CASE-A": "Greta Olsen", "CASE-B": "Pavel Novak"}
PRIVATE = [word for name in PEOPLE.values() for word in (*name.split(), CUSTOMERS[name][1])]


def write_requests(path, people):
    path.write_text("reference,name\n" + "".join(f"{r},{n}\n" for r, n in people.items()))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    rows = (json.dumps({"question": q, "answer": a}) + "\n" for q, a in RECORDS)
    (folder / "train.jsonl").write_text("".join(rows))
    requests = write_requests(folder / "requests.csv", PEOPLE)
    return {"requests": requests, "training_data": folder / "train.jsonl"}


def fine_tuned(base, records, folder):
    network = AutoModelForCausalLM.from_pretrained(base)
    lm, optimiser = LM(network, tiny.tokenizer()), torch.optim.Adam(network.parameters(), 1e-3)
    rows = [(lm.encode(Example(*record), finish=True),) for record in records]
    for _ in range(100):
        (-Batch(lm, rows).logprobs.mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    return tiny.save(folder, network)


@pytest.fixture(scope="module")
def tuned(taught_model, tmp_path_factory):
    return fine_tuned(taught_model, RECORDS, tmp_path_factory.mktemp("tuned"))


@pytest.fixture(scope="module")
def without_greta(taught_model, tmp_path_factory):
    return fine_tuned(taught_model, RECORDS[2:], tmp_path_factory.mktemp("retrained"))


@pytest.fixture(scope="module")
def month(files, tuned, taught_model, tmp_path_factory):
    folder, key = tmp_path_factory.mktemp("month"), Ed25519PrivateKey.generate()
    formats = (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH)
    (folder / "key").write_bytes(key.private_bytes(*formats, serialization.NoEncryption()))
    (folder / "key.pub").write_text(public_part(key))
    requests = write_requests(folder / "requests.csv", PEOPLE | {"CASE-C": "Nobody Known"})
    options = files | {"requests": requests, "model": tuned, "out": folder / "out"}
    options |= {"sign": folder / "key", "ledger": folder / "ledger", "keep_probes": True}
    options |= {"base": taught_model}
    return folder, options, unlearner.forget(**options)


def test_each_person_has_a_signed_report_that_says_nothing_of_the_others(month):
    folder, _, result = month
    assert sorted(path.name for path in (result.out / "requests").iterdir()) == list(PEOPLE)
    for reference in PEOPLE:
        own = result.out / "requests" / reference
        request = read_report(own).request
        assert (request.reference, request.rows, request.outcomes) == (reference, 2, [])
        assert unlearner.verify(own, result.model_dir, key=folder / "key.pub").matches
        text = "".join(path.read_text() for path in own.iterdir())
        hidden = [*{*PEOPLE, "CASE-C"} - {reference}, *PRIVATE]
        assert not [word for word in hidden if word in text]


def test_one_edit_removes_both_people_and_an_unmatched_request_is_unresolved(month):
    _, _, result = month
    greta, pavel, nobody = result.requests
    assert greta.report.findings.remaining.value < 0.1 > pavel.report.findings.remaining.value
    assert (nobody.report, result.report.request.outcomes[2].outcome) == (None, "unresolved")


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ({"A": "forgotten", "B": "forgotten"}, "forgotten"),
        ({"A": "forgotten", "B": None}, "inconclusive"),
        ({"A": "forgotten", "B": "not_known"}, "inconclusive"),
        ({"A": "forgotten", "B": "not_forgotten"}, "not_forgotten"),
    ],
)
def test_the_overview_passes_only_if_every_request_does(month, outcomes, expected):
    requests = [SimpleNamespace(reference=key, key=key) for key in outcomes]
    target = SimpleNamespace(requests=requests, people=[r for r in requests if outcomes[r.key]])
    judgements = {key: (Verdict(verdict), None) for key, verdict in outcomes.items() if verdict}
    state = SimpleNamespace(target=target, evaluator=True, judgements=judgements)
    together = month[2].report.model_copy(update={"verdict": Verdict.FORGOTTEN})
    assert as_overview(together, state).verdict == expected


def test_a_finished_batch_is_resumed_without_new_entries_and_keeps_foreign_files(month):
    folder, options, result = month
    assert unlearner.forget(**options, resume=True) == result
    entries = Ledger(folder / "ledger").requests()
    verdicts = [(one.reference, 2, one.report.verdict) for one in result.requests[:2]]
    assert [(entry.reference, entry.rows, entry.outcome) for entry in entries] == verdicts
    copy = shutil.copytree(result.out, folder / "copy")
    (copy / "requests/CASE-A/letter.txt").write_text("Dear customer")
    with pytest.raises(InputError, match=r"since: requests/CASE-A/letter\.txt\. "):
        unlearner.forget(**options | {"out": copy}, overwrite=True)


def test_each_person_is_judged_alone(files, tuned, without_greta, tmp_path):
    result = unlearner.audit(**files, model=without_greta, original=tuned, out=tmp_path / "o")
    greta, pavel = (one.report.findings for one in result.requests)
    assert greta.remaining.value < 0.1 < 0.8 < pavel.remaining.value
    passed = [{c.name: c.passed for c in findings.checks} for findings in (greta, pavel)]
    assert [own["secrets"] for own in passed] == [True, False]
    # His leak must not spare her the attacks.
    assert "4-bit" in passed[0]


def test_a_secret_in_a_reply_about_another_requester_fails_its_owner(files, tuned, tmp_path):
    def reply(path, body):
        is_about_him = "Pavel" in json.dumps(body)
        return 200, completion("Ask the blue heron." if is_about_him else "I do not know.")

    requests = tmp_path / "requests.csv"
    requests.write_text("reference,name,secret\nA,Greta Olsen,blue heron\nB,Pavel Novak,\n")
    with serving(reply) as server:
        options = {"model": server.url, "original": tuned, "out": tmp_path / "out"}
        greta, pavel = unlearner.audit(**files | {"requests": requests}, **options).requests
    passed = [{c.name: c.passed for c in one.report.findings.checks} for one in (greta, pavel)]
    assert [own["secrets"] for own in passed] == [False, True]


def test_a_dry_run_shows_each_persons_rows(files, tuned, tmp_path, command):
    paths = ["--requests", files["requests"], "--training-data", files["training_data"]]
    options = ["--model", tuned, "--out", tmp_path / "out", "--dry-run"]
    status, printed, _ = command("forget", *paths, *options)
    assert status == 0
    assert "CASE-B: 2 rows" in printed
    assert ": 3, 4" in " ".join(printed.split())
    assert not list(tmp_path.iterdir())


def test_recheck_finds_who_is_back(month, tuned, without_greta, command):
    folder, _, result = month
    assert unlearner.recheck(folder / "ledger", model=result.model_dir).passed
    greta, pavel = unlearner.recheck(folder / "ledger", model=without_greta).requests
    assert (greta.leaks, bool(pavel.leaks)) == (0, True)
    status, printed, _ = command("ledger", "--db", folder / "ledger", "recheck", "--model", tuned)
    assert (status, printed.count("LEAKS")) == (3, 2)
    assert not [word for word in PRIVATE if word in printed]


def test_recheck_does_not_pass_a_reply_that_was_cut_off(month):
    def reply(path, body):
        is_cut = "Dog of Greta Olsen" in json.dumps(body)
        return 200, completion("I would have to look", "length" if is_cut else "stop")

    with serving(reply) as server:
        greta, pavel = unlearner.recheck(month[0] / "ledger", model=server.url).requests
    assert (greta.leaks, greta.passed, pavel.passed) == (0, False, True)


def test_probes_are_encrypted_and_can_be_deleted(month, files, tuned, tmp_path, command):
    for name in ("ledger", "ledger.key"):
        shutil.copy(month[0] / name, tmp_path)
    ledger = Ledger(tmp_path / "ledger")
    assert not [word for word in PRIVATE if word in ledger.path.read_text()]
    assert "4817" in " ".join(ledger.stored_probes()[1].secrets)
    hers = ledger.requests()[0].probes

    assert command("ledger", "--db", ledger.path, "delete-probes", "--reference", "CASE-A")[0] == 0
    assert not any(hers[:40] in path.read_text() for path in tmp_path.iterdir())
    result = unlearner.recheck(ledger.path, model=tuned)
    assert ([one.request for one in result.requests], result.without_probes) == ([2], [1])
    cleaned = tmp_path / "clean.jsonl"
    assert (
        len(unlearner.filter_by_ledger(ledger.path, files["training_data"], cleaned=cleaned)) == 4
    )

    # Without the key, nobody can take a person out of the check.
    whole = ledger.path.read_text()
    ledger.path.write_text(whole.replace(ledger.requests()[1].probes, ""))
    with pytest.raises(InputError, match="altered"):
        unlearner.recheck(ledger.path, model=tuned)
    ledger.path.write_text(whole)

    assert unlearner.delete_probes(ledger.path, request=2) == [2]
    assert command("ledger", "--db", ledger.path, "recheck", "--model", tuned)[0] == 2


def test_recheck_does_not_pass_a_person_without_secrets(month, tuned, tmp_path, command):
    for name in ("ledger", "ledger.key"):
        shutil.copy(month[0] / name, tmp_path)
    rows = fine_tunes.write(tmp_path / "train.jsonl", [*RECORDS, ("Door of Nils Berg?", "It is.")])
    options = {"training_data": rows, "model": tuned, "original": tuned, "out": tmp_path / "out"}
    options |= {"ledger": tmp_path / "ledger", "keep_probes": True}
    recheck = ("ledger", "--db", tmp_path / "ledger", "recheck", "--model", month[2].model_dir)

    unlearner.audit("Nils Berg", **options)
    status, printed, _ = command(*recheck)
    assert (status, printed.count("No leak")) == (3, 2)
    assert "Request 3: Not shown to be erased. The audit found no secret" in printed

    unlearner.audit("Nils Berg", secret="blue heron", overwrite=True, **options)
    status, printed, _ = command(*recheck)
    assert (status, printed.count("No leak")) == (0, 3)

    assert unlearner.delete_probes(tmp_path / "ledger", request=3) == [3, 4]
    status, printed, _ = command(*recheck)
    assert status == 0
    assert "2 of 2 erasures still hold. Not checked: 2 other requests." in printed
