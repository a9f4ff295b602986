import threading
from itertools import count, islice

import pytest

from segments.parallel import (
    MAX_BYTES_PER_THREAD,
    MAX_THREADS,
    WORTH_A_THREAD,
    ordered_flat_map,
    ordered_map,
    wait_for_memory,
)

any_threads = pytest.mark.parametrize("threads", [1, 3])


@any_threads
def test_results_come_in_order_and_reports_reach_the_callers_thread(threads):
    reports = []

    def work(number, report):
        threading.Event().wait(0.002 * (number % 3))
        report(number)
        return -number

    results = ordered_map(work, range(30), threads, lambda size: reports.append((size, threading.get_ident())))
    assert list(results) == [-number for number in range(30)]
    assert sum(size for size, _ in reports) == sum(range(30))
    assert {thread for _, thread in reports} == {threading.get_ident()}


def test_the_input_is_read_only_a_little_ahead():
    numbers = count()
    assert list(islice(ordered_map(lambda number, _: number, numbers, 3), 5)) == [0, 1, 2, 3, 4]
    assert next(numbers) <= 11


@any_threads
@pytest.mark.parametrize("fails", ["input", "work"])
def test_a_failure_comes_after_the_results_before_it(threads, fails):
    def numbers():
        yield from range(3)
        raise KeyError

    def work(number, _):
        yield number
        if fails == "work" and number == 2:
            raise KeyError

    results = ordered_flat_map(work, numbers(), threads, lambda _: 1)
    assert list(islice(results, 3)) == [0, 1, 2]
    with pytest.raises(KeyError):
        next(results)


@any_threads
def test_an_endless_task_streams_and_closing_ends_every_thread(threads):
    def endless(number, report):
        wait_for_memory(number * MAX_BYTES_PER_THREAD)
        for each in count():
            report(1)
            yield each

    before, reports = set(threading.enumerate()), []
    results = ordered_flat_map(endless, range(9), threads, lambda _: 100_000, reports.append)
    assert list(islice(results, 500)) == list(range(500))
    assert sum(reports) >= 500
    results.close()
    assert set(threading.enumerate()) <= before


def test_on_read_cancels_tasks_that_give_no_result():
    def spin(_, report):
        while not threading.Event().wait(0.001):
            report(1)

    def cancel(_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        list(ordered_map(spin, range(9), 3, cancel))


def test_large_buffers_are_held_by_one_task_at_a_time():
    holders = []

    def work(number, _):
        wait_for_memory(MAX_BYTES_PER_THREAD + 1)
        holders.append(number)
        return number

    for number in ordered_map(work, range(8), 4):
        threading.Event().wait(0.005)
        assert holders == [number]
        holders.clear()


def test_more_threads_than_the_default_are_used_if_asked_for():
    threads = MAX_THREADS + 2
    together = threading.Barrier(threads, timeout=30)
    assert sorted(ordered_map(lambda *_: together.wait(), range(threads), threads)) == list(range(threads))


def test_small_items_stay_in_the_callers_thread_while_the_large_ones_between_them_overlap():
    sizes, together = [1, WORTH_A_THREAD, *[2] * 50, WORTH_A_THREAD, 3], threading.Barrier(2, timeout=30)

    def work(size, _):
        if size == WORTH_A_THREAD:
            together.wait()
        return size, threading.get_ident()

    done = list(ordered_map(work, sizes, 2, size_of=lambda size: size))
    assert [size for size, _ in done] == sizes
    assert all((thread == threading.get_ident()) == (size < WORTH_A_THREAD) for size, thread in done)
