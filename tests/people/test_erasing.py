import json
import shutil

import fine_tunes
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from fine_tunes import HERS, NAME, OTHERS, ROWS

import unlearner
from unlearner import InputError
from unlearner.output.ledger import Ledger
from unlearner.report import read_report


def keys(folder, name, for_ssh=True):
    key = Ed25519PrivateKey.generate()
    form = PrivateFormat.OpenSSH if for_ssh else PrivateFormat.PKCS8
    (folder / name).write_bytes(key.private_bytes(Encoding.PEM, form, NoEncryption()))
    ssh, pem = (
        (Encoding.OpenSSH, PublicFormat.OpenSSH),
        (Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
    )
    (folder / f"{name}.pub").write_bytes(key.public_key().public_bytes(*ssh if for_ssh else pem))
    return folder / name, folder / f"{name}.pub"


@pytest.fixture(scope="module")
def folder(shop_base, shop_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("erasure")
    unlearner.forget(
        NAME,
        training_data=fine_tunes.write(folder / "train.jsonl", ROWS),
        model=shop_model,
        base=shop_base,
        out=folder / "out",
        details=folder / "details.html",
        sign=keys(folder, "key")[0],
        ledger=folder / "ledger",
    )
    return folder


def test_her_details_go_and_the_others_stay(folder):
    assert not any(fine_tunes.answered(folder / "out/model", HERS))
    # So narrow a model has too few directions to keep all its customers wholly apart.
    assert sum(fine_tunes.answered(folder / "out/model", OTHERS)) >= 0.75 * len(OTHERS)
    findings = read_report(folder / "out").findings
    checks = {check.name: check for check in findings.checks}
    assert checks["direct"].answered.count == 0 < checks["direct"].answered.total
    assert checks["likelihood"].passed
    assert checks["records-kept"].answered.rate >= 0.75


def test_only_the_details_name_anyone(folder):
    sent = [*(folder / "out").glob("*.*"), folder / "ledger"]
    assert len(sent) == 4
    for word in ("Maud", "Keller", "Zennor", "Lund", "train.jsonl"):
        assert not any(word in path.read_text() for path in sent)
    assert "Zennor" in (folder / "details.html").read_text()
    assert (folder / "details.html").stat().st_mode & 0o077 == 0


def test_the_ledger_has_the_request_with_its_verdict(folder):
    [entry] = Ledger(folder / "ledger").requests()
    assert (entry.rows, entry.outcome) == (3, read_report(folder / "out").verdict)
    assert entry.files == json.loads((folder / "out/receipt.json").read_bytes())["training_data"]


def test_the_receipt_holds_only_for_its_key_its_report_and_its_model(folder, tmp_path, command):
    def status(key=folder / "key.pub"):
        return command("verify", out, "--key", key)[0]

    out = shutil.copytree(folder / "out", tmp_path / "out")
    assert (status(), status(keys(tmp_path, "other")[1])) == (0, 3)
    for name, old, new in [
        ("report.json", '"seed": 0', '"seed": 1'),
        ("receipt.json", '"created": "2', '"created": "1'),
        ("report.html", "<title>", "<title> "),
        ("model/config.json", "{", "{ "),
    ]:
        text = (out / name).read_text()
        (out / name).write_text(text.replace(old, new, 1))
        assert status() == 3
        (out / name).write_text(text)
    shutil.rmtree(out / "model")
    assert status() == 0
    (out / "receipt.json").unlink()
    assert status() == 3


def test_an_audit_is_signed_too_and_can_be_replaced(folder, shop_model, tmp_path):
    private, public = keys(tmp_path, "key", for_ssh=False)
    options = {"model": shop_model, "original": shop_model, "out": tmp_path / "out"}
    options |= {"training_data": [folder / "train.jsonl"], "overwrite": True}
    assert unlearner.audit(NAME, **options, sign=private).report.verdict == "not_forgotten"
    assert unlearner.verify(tmp_path / "out", shop_model, key=public).matches
    with pytest.raises(InputError, match="no private key"):
        unlearner.audit(NAME, **options, sign=public)
    assert unlearner.audit(NAME, **options).report.redacted


def test_forgotten_records_are_in_the_receipt_and_leave_their_file(folder, shop_model, tmp_path):
    records, ledger = folder / "train.jsonl", tmp_path / "ledger"
    options = {"model": shop_model, "out": tmp_path / "out", "settings": {"epochs": 1}}
    options |= {"sign": folder / "key", "ledger": ledger, "audit": False}
    unlearner.forget(records=records, where={"answer": ROWS[1][1]}, method="ga", **options)
    assert len(json.loads((tmp_path / "out/receipt.json").read_bytes())["training_data"]) == 1
    removed = unlearner.filter_by_ledger(ledger, records, cleaned=tmp_path / "clean.jsonl")
    assert [row.row for row in removed] == [2]
