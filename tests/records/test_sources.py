from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from unlearner.core.errors import InputError
from unlearner.data.records import read_records


@pytest.fixture(autouse=True)
def hub(save, monkeypatch):
    """A stand-in for Hugging Face that serves `files` and logs `requests`."""
    hub = SimpleNamespace(files={}, requests=[])

    def dataset_info(repository, **options):
        hub.requests.append(repository)
        if not hub.files:
            raise ConnectionError("offline")
        siblings = [SimpleNamespace(rfilename=name, size=1) for name in hub.files]
        return SimpleNamespace(sha="abc", siblings=siblings)

    def download(repository, name, *, repo_type, revision):
        assert (repo_type, revision) == ("dataset", "abc")
        hub.requests.append(name)
        return save(f"cache/{name}", hub.files[name])

    monkeypatch.setattr(huggingface_hub, "dataset_info", dataset_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


def texts(source):
    return [record.completion for record in read_records(source)]


def test_a_folder_is_read_in_order_and_reports_what_it_skips(save):
    save("rows/b.csv", "question,answer\nQ,second\n")
    save("rows/a.txt", "first")
    save("rows/deeper/c.jsonl", [{"text": "third"}])
    for name in ("README.md", "photo.png", ".DS_Store", "~$b.xlsx"):
        save(f"rows/{name}", "not a record")
    save("rows/empty.csv", "")
    Path("rows/deeper/loop").symlink_to("..")
    assert texts("rows") == ["first", "second", "third"]
    assert read_records("rows").notes == (
        "Skipped files that are not records: 'README.md', 'photo.png'.",
        "rows/empty.csv: Contains no records.",
    )


@pytest.mark.parametrize(
    "source", ["rows.csv", "dta/rows.csv", "data/rwos", "./a/b", "/no/such", "~no-one/a", "x" * 999]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(save, hub, source):
    save("data/rows.csv", "text\na\n")
    with pytest.raises(InputError, match=r"no such file or folder\.$"):
        read_records(source)
    assert not hub.requests


def test_an_unreachable_dataset_may_also_be_a_mistyped_path():
    with pytest.raises(InputError, match=r"no such file or folder, and Hugging Face .*offline"):
        read_records("owner/name")


def test_only_a_datasets_data_files_are_fetched(hub):
    shards = {f"data/train-0000{n}-of-00002.jsonl": [{"text": f"shard {n}"}] for n in (0, 1)}
    hub.files = {"README.md": "About", "loader.py": "", "dataset_infos.json": "{}", **shards}
    assert texts("owner/name") == ["shard 0", "shard 1"]
    assert hub.requests == ["owner/name", *shards]


def test_a_dataset_with_several_parts_needs_a_choice(hub):
    hub.files = {"forget.json": [{"text": "go"}], "retain/train.json": [{"text": "stay"}]}
    with pytest.raises(InputError, match='Choose one as "owner/name:forget"'):
        read_records("owner/name")
    assert texts("owner/name:forget") == ["go"]
    assert texts("hf://datasets/owner/name:retain") == ["stay"]
    assert texts("owner/name:*") == ["go", "stay"]


def test_a_dataset_with_only_a_script_is_refused(hub):
    hub.files = {"README.md": "About", "name.py": ""}
    with pytest.raises(InputError, match="scripts are never run"):
        read_records("owner/name")
