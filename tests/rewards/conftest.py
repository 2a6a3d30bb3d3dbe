import pytest

from tests.rewards.endpoint import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
