"""What the grammar does to a model that means to write a given text."""

import shutil
from contextlib import closing, nullcontext

import numpy as np
import pytest
from checkpoints import edit_json
from support import TINY

from stepeval_local import Case, convert
from stepeval_local.engine.request import FinishReason
from stepeval_local.engine.sampler import Sampler
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.native.model import Model
from stepeval_local.protocol.answer import InvalidAnswer, assess
from stepeval_local.runtime.fit import Resources
from stepeval_local.runtime.runtime import Runtime

CASE = Case("g", ["a", "b"], ["a"])
START = '{"reasoning": "r", "critical_failures":'
FAILURE = '{"failure": "f", "L1_steps": [2], "L2_steps": []}'
# A real tokenizer has these, which cross from one part of the answer into the next.
PIECES = [" [],", " []", ' [{"', "],", "}.", "}\n\n", " null", ' ["']


@pytest.fixture(scope="module")
def answer_to(tmp_path_factory):
    place = tmp_path_factory.mktemp("overrides")
    folder = shutil.copytree(TINY, place / "model")

    def add_pieces(tokenizer):
        plain = tokenizer["added_tokens"][-1] | {"special": False}
        new = [piece for piece in PIECES if piece not in tokenizer["model"]["vocab"]]
        numbered = enumerate(new, plain["id"] + 1)
        tokenizer["added_tokens"] += [plain | {"id": n, "content": text} for n, text in numbered]

    edit_json(folder / "tokenizer.json", add_pieces)
    file = read_model_file(*convert(folder, place, quant="bf16"))
    runtime = Runtime(file, Resources(), 200, None)
    with closing(runtime.worker), closing(Model(file.path)) as model:
        pieces = [model.piece(token) for token in range(model.vocabulary_size)]

        def answer(meant, otherwise):
            """It takes the longest token that goes on with `meant`, and next likes `otherwise`."""
            sampler = Sampler(runtime.request(CASE, [0], print, bool), model, file.end_tokens)
            liked = np.array([otherwise.get(p.decode(errors="replace"), 0) for p in pieces], "f4")
            while True:
                is_on_course = meant.encode().startswith(sampler.text)
                rest = meant.encode()[len(sampler.text) :] if is_on_course else b""
                fits = np.array([100 * len(p) * rest.startswith(p) for p in pieces], "f4")
                if isinstance(end := sampler.sample(liked + fits), FinishReason):
                    return sampler.close(end)

        yield answer


def failures_in(done):
    return assess(done.text, done.overrides, CASE).critical_failures


@pytest.mark.parametrize("meant", [' [], "score": 1}', ' [\n], "score": 1}'])
def test_a_pass_stands_if_the_model_meant_to_add_a_key(answer_to, meant):
    done = answer_to(START + meant, {' [{"': 9, "{": 8, "}": 7, "]": 6, " []": 5})
    assert (failures_in(done), done.finish_reason) == ([], FinishReason.STOP)
    assert done.overrides


@pytest.mark.parametrize(("rest", "is_a_verdict"), [("]}", True), (FAILURE + "]}", False)])
def test_a_pass_stands_if_the_token_in_its_place_stops_short_of_it(rest, is_a_verdict):
    """Qwen3 has a token for `:[],` and a line break, and none for `:[]`."""
    before = START.removesuffix(":").encode()
    answer = before + b":[" + rest.encode(), [(range(len(before), len(before) + 2), b":[],\n")]
    with nullcontext() if is_a_verdict else pytest.raises(InvalidAnswer):
        assert assess(*answer, CASE).critical_failures == []


def test_a_failure_stands_if_the_model_meant_to_add_a_key(answer_to):
    done = answer_to(f'{START} [{FAILURE}], "score": 0}}', {"}": 7, "]": 6})
    assert [failure.L1_steps for failure in failures_in(done)] == [[2]]


def test_the_grammar_leaves_the_verdict_to_the_model_after_a_null(answer_to):
    done = answer_to(START + " null}", {" []": 9, ' [{"': 8, "[": 5, "]": 6, "}": 7})
    assert done.text.decode() == START + "[]}"
    assert done.overrides[0].wanted == b" null"


def test_a_list_of_strings_is_no_verdict(answer_to):
    done = answer_to(START + ' ["none"]}', {" []": 9, "}": 7, "]": 6})
    with pytest.raises(InvalidAnswer, match="no clear verdict"):
        failures_in(done)


@pytest.mark.parametrize("after", ["", ". I hope that helps.", "\n\nNote: {this} is all."])
@pytest.mark.parametrize("before", ["", "```json\n"])
def test_what_follows_the_json_is_neither_written_nor_counted(answer_to, before, after):
    answer = f"{before}{START} [{FAILURE}]}}"
    done = answer_to(answer + after, {})
    assert (len(failures_in(done)), done.overrides) == (1, [])
    assert len(done.text) <= len(answer) + 2


@pytest.mark.parametrize("wanted", [b' "', b' {"'])
def test_text_or_an_object_in_place_of_the_list_never_becomes_a_pass(wanted):
    override = range(len(START), len(START) + 1), wanted
    with pytest.raises(InvalidAnswer):
        assess(f"{START}[]}}".encode(), [override], CASE)
    assert assess(f"{START}[{FAILURE}]}}".encode(), [override], CASE).critical_failures
