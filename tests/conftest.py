import csv
import gc
import os
import sys
from dataclasses import replace
from functools import cache

import pytest

# Tiny models gain nothing from threads, and a busy machine makes threads wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def pytest_runtest_setup():
    """Releasing a model runs the collector, which need not revisit what imports have made."""
    _freeze_once_for(len(sys.modules))


@cache
def _freeze_once_for(module_count):
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    import tiny

    return tiny.save(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="session")
def taught_model(tmp_path_factory):
    import tiny

    return tiny.save(tmp_path_factory.mktemp("taught"), tiny.taught())


@pytest.fixture(scope="session")
def shop_base(taught_model, tmp_path_factory):
    import fine_tunes

    return fine_tunes.save_base(taught_model, tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def shop_model(shop_base, tmp_path_factory):
    """A full fine-tune of `shop_base` on the customers in `fine_tunes.ROWS`."""
    import fine_tunes

    return fine_tunes.save(shop_base, tmp_path_factory.mktemp("shop"), only_blocks=True)


@pytest.fixture(scope="session")
def record_files(tmp_path_factory):
    """The keyword arguments that forget two of the invented people and keep the others."""
    import tiny

    folder = tmp_path_factory.mktemp("records")
    files = {"records": tiny.RECORDS[:8], "keep_records": tiny.RECORDS[8:]}
    for name, rows in files.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("question", "answer"), *rows])
    return {name: folder / f"{name}.csv" for name in files}


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    import tiny

    return str(tiny.save(tmp_path_factory.mktemp("embedder"), tiny.reader("BertModel")))


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path_factory):
    """Not through XDG_CACHE_HOME, which would move the downloaded models too."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("UNLEARNER_CACHE", str(folder))
    return folder


@pytest.fixture
def brief_mining(monkeypatch):
    """A random model never ends a sentence, so the usual amount of text takes it half a minute."""
    from unlearner.mining import miner

    counts = {"statements": 16, "lists": 2, "terms": 4, "neighbours": 4, "restated_facts": 4}
    counts |= {"statements_per_term": 1, "statements_per_neighbour": 1, "cues": 8, "properties": 2}
    for purpose, effort in miner.EFFORT.items():
        monkeypatch.setitem(miner.EFFORT, purpose, replace(effort, **counts))


@pytest.fixture
def never_loads(monkeypatch):
    from unlearner.models import Checkpoint

    monkeypatch.setattr(Checkpoint, "load", lambda *_: pytest.fail("a model was loaded"))


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, and returns its status, output and errors."""
    from unlearner.cli import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["unlearner", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
