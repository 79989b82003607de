import threading
import time
from contextlib import closing

import pytest

from glove_stream.machine.workers import Workers


@pytest.mark.parametrize("size", [1, 2, 4])
def test_work_keeps_its_order_and_uses_just_the_threads_that_were_asked_for(size):
    threads = set()

    def square(number):
        threads.add(threading.get_ident())
        time.sleep(0.002)
        return number**2

    with closing(Workers(size)) as workers:
        later = workers.start(square, 9)
        assert workers.map(square, range(60)) == [n**2 for n in range(60)]
        assert list(workers.map_ahead(square, range(60))) == [n**2 for n in range(60)]
        assert later() == 81
    assert len(threads) == size


@pytest.mark.parametrize("size", [1, 3])
def test_an_error_reaches_the_caller_and_no_task_outlives_the_call(size):
    begun, ended = [], []

    def work(number):
        begun.append(number)
        time.sleep(0.005)
        ended.append(number)
        return 1 / (number - 4)

    with closing(Workers(size)) as workers:
        with pytest.raises(ZeroDivisionError):
            workers.map(work, range(500))
        assert sorted(begun) == sorted(ended) and len(begun) < 500
        with pytest.raises(ZeroDivisionError):
            workers.start(work, 4)()


@pytest.mark.parametrize("size", [1, 3])
def test_results_ahead_come_out_before_an_error_in_making_a_later_task(size):
    results = []
    with closing(Workers(size)) as workers, pytest.raises(ZeroDivisionError):
        results.extend(workers.map_ahead(abs, (60 // n for n in range(-5, 5))))
    assert results == [12, 15, 20, 30, 60]
