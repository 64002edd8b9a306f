import pytest

from tests.cluster.desk import opened


@pytest.fixture
def desk(tmp_path):
    with opened(tmp_path) as desk:
        yield desk
