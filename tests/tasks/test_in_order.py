import itertools
import threading

import pytest

from sandgym.records import SetupError
from sandgym.tasks.in_order import map_in_order


def test_results_come_in_order_though_the_first_finishes_last():
    last_is_done = threading.Event()

    def work(number):
        if number == 3:
            last_is_done.set()
        return number if number else last_is_done.wait(60)

    assert list(map_in_order(work, range(4), 2)) == [True, 1, 2, 3]


def test_items_are_drawn_only_as_they_are_needed():
    numbers = itertools.count()
    results = map_in_order(str, numbers, 2)
    assert next(results) == "0"
    results.close()
    assert next(numbers) <= 8


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_in_order(lambda number: 1 / number, [1, 0], 1))
    with pytest.raises(SetupError, match="concurrency"):
        list(map_in_order(str, [1], 0))
