import json

import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file in the working folder and return its name. Lists become JSON Lines."""
    monkeypatch.chdir(tmp_path)

    def write(name, content, encoding="utf-8"):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return name

    return write
