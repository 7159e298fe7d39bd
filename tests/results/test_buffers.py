"""Memory that is reused from chunk to chunk."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reweigh.results import buffers


def test_memory_is_reused_by_the_next_chunk():
    pool = buffers.Pool()
    with pool.lending():
        address = buffers.empty(10, 100).ctypes.data
    # Had the memory gone back to the allocator, this would most likely take it.
    other = np.empty((10, 100))
    with pool.lending():
        assert buffers.empty(5, 100).ctypes.data == address != other.ctypes.data


@pytest.mark.parametrize(
    "view", [lambda array: array, lambda array: array[1], lambda array: array.T[::2].T, np.ravel, memoryview]
)
def test_what_is_kept_from_an_earlier_chunk_is_not_overwritten(view):
    pool = buffers.Pool()
    kept = []
    for chunk in range(5):
        with pool.lending():
            array = buffers.empty(3, 4)
            array.fill(chunk)
            kept.append(view(array))
            del array
    assert [np.unique(each).tolist() for each in kept] == [[0], [1], [2], [3], [4]]


def test_a_buffer_grows_to_fit():
    with buffers.Pool().lending():
        for shape in ((0, 3), (2, 3), (4, 5, 6)):
            assert buffers.empty(*shape).shape == shape


def test_other_threads_and_later_code_get_arrays_of_their_own():
    with ThreadPoolExecutor(1) as executor, buffers.Pool().lending():
        assert not buffers.empty(3).flags.owndata
        assert executor.submit(buffers.empty, 3).result().flags.owndata
    assert buffers.empty(3).flags.owndata
