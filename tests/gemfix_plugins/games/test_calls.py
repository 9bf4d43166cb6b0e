import asyncio
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gemfix_plugins import PerInput
from gemfix_plugins.games import Model

TEXTS = np.array(["x" * length for length in range(12)])
PATIENCE = 20  # seconds, spent only by a test that fails


def predict(model, on_batch=None, **settings):
    model = Model(**vars(Model.of(model)) | settings)
    return model.predict(TEXTS.__getitem__, len(TEXTS), 32, str, on_batch)


def test_threads_share_the_inputs_and_the_answers_stay_in_order():
    meeting, turns = threading.Barrier(4), [threading.Event() for _ in range(5)]
    turns[4].set()
    seen = []

    def last_first(texts):
        meeting.wait(PATIENCE)
        assert turns[len(texts[0]) // 3 + 1].wait(PATIENCE)
        return [len(text) for text in texts]

    def on_batch(rows, outputs):
        assert threading.current_thread() is threading.main_thread()
        assert_array_equal(outputs, np.arange(12)[rows])
        seen.append(rows.start)
        turns[rows.start // 3].set()

    assert_array_equal(predict(last_first, on_batch, threads=4), np.arange(12))
    assert seen == [9, 6, 3, 0]


def test_no_thread_is_used_unasked():
    threads = set()
    predict(lambda texts: threads.add(threading.current_thread()) or [0], rows_per_call=1)
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("threads", [1, 3])
def test_an_exception_stops_the_rest_and_finished_batches_are_told(threads):
    answered, told = [], []

    def fails(text: str):
        if len(text) > 1:
            raise ConnectionError("over quota")
        answered.append(len(text))
        return 1

    def asked(text: str):
        calls.append(text)
        return fails(text)

    calls = []
    with pytest.raises(ConnectionError, match="over quota"):
        predict(asked, lambda rows, outputs: told.append(rows.start), threads=threads)
    assert sorted(told) == sorted(answered) == [0, 1]
    assert len(calls) <= 2 + threads


def test_coroutines_run_together_on_one_loop_even_from_inside_another():
    meeting, loops = asyncio.Barrier(4), set()

    async def length(text):
        loops.add(asyncio.get_running_loop())
        await asyncio.wait_for(meeting.wait(), PATIENCE)
        return len(text)

    async def lengths(texts):
        return [await length(text) for text in texts]

    async def notebook():
        return [predict(model, threads=4) for model in (lengths, PerInput(length))]

    assert_array_equal(asyncio.run(notebook()), [np.arange(12)] * 2)
    assert len(loops) == 1


def test_a_function_of_one_string_gets_plain_strings():
    def annotated(text: str):
        return [len(text), type(text) is str]

    expected = np.c_[np.arange(12), np.ones(12)]
    assert_array_equal(predict(annotated), expected)
    assert_array_equal(predict(PerInput(lambda text: annotated(text))), expected)
