import itertools
import threading

import pytest

from mmbodyparse.inference.streaming import group_into_batches, map_by_shape, map_in_threads


def test_results_keep_their_order_when_later_items_finish_first():
    finished = [threading.Event() for _ in range(3)]

    def wait_for_successor(index):
        assert index == 2 or finished[index + 1].wait(timeout=30)
        finished[index].set()
        return index

    assert list(map_in_threads(wait_for_successor, range(3), 3)) == [0, 1, 2]


def test_read_ahead_is_bounded_and_closing_stops_the_threads():
    source, threads_before = itertools.count(), set(threading.enumerate())
    results = map_in_threads(str, source, 3)
    assert [next(results) for _ in range(5)] == list("01234")
    results.close()
    assert next(source) <= 5 + 3
    assert set(threading.enumerate()) <= threads_before


@pytest.mark.parametrize("failing_index", range(7))
def test_error_follows_all_earlier_results(failing_index):
    def fail_at_index(index):
        if index == failing_index:
            raise KeyError(index)
        return index

    batches = group_into_batches(map_in_threads(fail_at_index, range(9), 2), 3)
    results = []
    with pytest.raises(KeyError):
        for batch in map_in_threads(list, batches, 2):
            results += batch
    assert results == list(range(failing_index))


def test_map_by_shape_calls_once_per_shape():
    calls = []

    def convert_to_upper(words):
        calls.append(words)
        return map(str.upper, words)

    words = ["a", "bc", "d", "ef", "ghi"]
    results = map_by_shape(convert_to_upper, words, [(len(word),) for word in words])
    assert results == ["A", "BC", "D", "EF", "GHI"]
    assert calls == [["a", "d"], ["bc", "ef"], ["ghi"]]
