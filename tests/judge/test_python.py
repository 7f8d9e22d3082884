import asyncio
import itertools
import multiprocessing
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import CASES, KNOWN, assert_known_answers, made_up, wait_until

from stepeval_local import Case, InputError, Judge, StepEvalError, summarize
from stepeval_local.native.context import Context
from stepeval_local.native.model import Model


@pytest.fixture
def batches(monkeypatch):
    """How many sequences each batch held."""
    sizes, original = [], Context.run
    monkeypatch.setattr(
        Context,
        "run",
        lambda c, rows: sizes.append(len({r.seq_id for r in rows})) or original(c, rows),
    )
    return sizes


def test_an_endless_iterator_is_read_lazily_and_in_order(judge):
    drawn = itertools.count()
    results = judge.evaluate_many(CASES[next(drawn) % len(CASES)] for _ in itertools.repeat(0))
    assert_known_answers(itertools.islice(results, len(CASES)))
    assert next(drawn) < 300


def test_summarize_takes_what_evaluate_many_gives(judge):
    assert summarize(judge.evaluate_many(CASES)).vpr == 12 / 31


def test_threads_share_batches(judge, batches):
    with ThreadPoolExecutor(16) as threads:
        assert_known_answers(threads.map(judge.evaluate, CASES * 2), KNOWN * 2)
    assert max(batches) > 4


def test_coroutines_share_batches(judge, batches):
    async def judge_all():
        return await asyncio.gather(*map(judge.evaluate_async, CASES))

    assert_known_answers(asyncio.run(judge_all()))
    assert max(batches) > 4


@pytest.mark.parametrize("wrap", [list, iter])
def test_abandoning_an_iterator_stops_its_work(judge, batches, wrap):
    results = judge.evaluate_many(wrap(CASES * 500))
    next(results)
    del results
    judge.evaluate(CASES[0])
    batches.clear()
    assert_known_answers([judge.evaluate(CASES[1])], KNOWN[1:2])
    assert max(batches) == 1


def test_ctrl_c_leaves_the_judge_usable(judge, batches):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def interrupt():
        wait_until(lambda: len(batches) > 100)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        list(judge.evaluate_many(CASES * 500))
    assert_known_answers(judge.evaluate_many(CASES))


@pytest.mark.slow
def test_memory_stays_flat_over_20_000_cases(tiny):
    cases = (Case(f"Goal {n}", ["a"] * (1 + n % 3), ["b"]) for n in range(20_000))
    with Judge(max_tokens=2) as judge:
        results = enumerate(judge.evaluate_many(cases), 1)
        sizes = [psutil.Process().memory_info().rss for n, _ in results if n % 4000 == 0]
    assert sizes[-1] - sizes[0] < 4 * 2**20


def test_closing_ends_a_batch_that_is_under_way(tiny, monkeypatch):
    """So Ctrl-C need not wait for a long prompt."""
    judge, original, failures = Judge(), Context.run, []

    def close_then_run(context, rows):
        judge.close()
        try:
            return original(context, rows)
        except RuntimeError as error:
            failures.append(str(error))
            raise

    monkeypatch.setattr(Context, "run", close_then_run)
    with pytest.raises(StepEvalError, match="The judge is closed"):
        judge.evaluate(CASES[0])
    wait_until(lambda: failures)
    assert "status 2" in failures[0]  # llama.cpp's status for a batch that it was told to stop.


def test_closing_fails_waiting_calls_and_gives_everything_back(tiny, monkeypatch):
    freed, close = [], Model.close
    monkeypatch.setattr(Model, "close", lambda model: freed.append(close(model)))
    threads = set(threading.enumerate())
    judge = Judge()
    futures = [judge.submit(case) for case in CASES * 50]
    assert not freed
    judge.close()
    judge.close()
    assert (len(freed), set(threading.enumerate()) - threads) == (1, set())
    if sys.platform == "linux":
        assert str(tiny) not in {area.path for area in psutil.Process().memory_maps()}
    for call in (
        futures[-1].result,
        lambda: judge.evaluate(CASES[0]),
        lambda: [*judge.evaluate_many(CASES)],
    ):
        with pytest.raises(StepEvalError, match="closed"):
            call()


@pytest.mark.parametrize(
    "case", [Case("", ["a"], []), Case("g", "not a list", []), Case("g", ["a"], None)]
)
def test_a_bad_case_is_an_input_error(judge, case):
    assert judge.evaluate(case).error.kind == "input"


@pytest.mark.parametrize(
    "option", [{"quant": "q2"}, {"device": "tpu"}, {"max_tokens": 0}, {"memory": -1}]
)
def test_a_bad_option_is_refused(tiny, option):
    with pytest.raises(InputError, match=next(iter(option))):
        Judge(**option)


def test_results_make_a_data_frame_in_one_line(judge):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(judge.evaluate_many(CASES))
    assert frame.verdict.value_counts().to_dict() == {"has_failure": 19, "no_failure": 12}


def test_a_notebook_shows_cited_steps_and_keeps_text_as_text():
    shown = made_up("fail", goal="<script>")._repr_html_()
    assert "&lt;script&gt;" in shown
    assert "<mark>second</mark>" in shown


def test_any_metadata_can_be_written():
    result = made_up("pass", metadata={"empty": float("nan"), "odd": {1}})
    assert result.to_dict()["metadata"] == {"empty": None, "odd": "{1}"}


def test_changing_a_list_afterwards_changes_nothing(judge):
    steps, metadata = [*CASES[0].candidate_steps], {"tags": ["a"]}
    case = Case(CASES[0].goal, CASES[0].reference_steps, steps, metadata=metadata)
    steps.clear()
    metadata["tags"].clear()
    future = judge.submit(case)
    case.candidate_steps.clear()
    assert_known_answers([future.result()], KNOWN[:1])
    assert future.result().candidate_steps == CASES[0].candidate_steps
    assert future.result().metadata == {"tags": ["a"]}


def test_cases_before_an_exception_in_the_input_are_yielded(judge):
    def cases():
        yield from CASES
        raise OSError("the disk has gone")

    for source, error in [(cases(), OSError), ([*CASES, {"goal": "g"}], InputError)]:
        results = []
        with pytest.raises(error):
            results.extend(judge.evaluate_many(source))
        assert_known_answers(results)


def test_a_dict_is_refused_by_name(judge):
    with pytest.raises(InputError, match="must be a Case, not a dict"):
        judge.evaluate({"goal": "g"})


def test_a_pending_future_keeps_its_judge_alive_and_no_longer(tiny):
    judge = Judge()
    future, is_alive = judge.submit(CASES[4]), weakref.ref(judge)
    del judge
    assert_known_answers([future.result()], KNOWN[4:5])
    wait_until(lambda: not is_alive())


@pytest.mark.skipif(sys.platform != "linux", reason="Windows has no fork, and macOS no safe one")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_can_open_its_own(judge):
    def in_child():
        with pytest.raises(StepEvalError, match="fork"):
            judge.evaluate(CASES[0])
        judge.close()
        assert_known_answers([Judge().evaluate(CASES[0])], KNOWN[:1])

    judge.evaluate(CASES[0])
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
