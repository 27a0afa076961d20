import pytest
from stores import opened


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as store:
        yield store
