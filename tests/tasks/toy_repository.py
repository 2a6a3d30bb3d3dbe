"""A small repository with a pytest suite, for the generator."""

SOURCE = '''\
def price(count):
    """
    >>> price(0)
    0
    """
    if count >= 10:
        return count * 4
    return count * 5


def untested(a):
    return not a
'''

FILES = {
    "pytest.ini": "[pytest]\naddopts = --cov=shop --doctest-modules\n",
    "src/shop.py": SOURCE,
    "tests/test_shop.py": """\
import pytest
from shop import price


@pytest.mark.parametrize("count, cents", [(9, 45), (10, 40)], ids=["few - retail", "many"])
def test_price(count, cents):
    assert price(count) == cents


def test_always_broken():
    assert price(1) == 0
""",
}


def lay_down(folder, files=FILES):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder
