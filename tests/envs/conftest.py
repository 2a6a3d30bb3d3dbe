import pytest

from tests.envs import shop as shop_module


@pytest.fixture
def shop():
    """Make a shop env, already reset to the order for one pear."""
    made = []

    def make(**settings):
        made.append(shop_module.make(**settings))
        made[-1].reset(options={"task_id": "pear"})
        return made[-1]

    yield make
    for env in made:
        env.close()
