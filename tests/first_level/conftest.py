import pytest
from first_level.building import Study


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)
