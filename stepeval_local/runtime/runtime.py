"""Loads a model file into the engine, and turns cases into requests for it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stepeval_local import __version__
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB
from stepeval_local._util.waiting import result_of
from stepeval_local.engine.batcher import Setup
from stepeval_local.engine.planning import threads_for
from stepeval_local.engine.prefix_cache import PrefixCache
from stepeval_local.engine.request import Completion, Request
from stepeval_local.engine.worker import Worker
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.native.library import build_description
from stepeval_local.native.model import Model
from stepeval_local.protocol.answer import keeps_verdict, verdict_offset
from stepeval_local.protocol.case import Case
from stepeval_local.protocol.encoding import Encoder
from stepeval_local.protocol.grammar import grammar_for
from stepeval_local.runtime.fit import Resources


class Runtime:
    """A loaded model and its engine thread. Close `worker` to free the model."""

    def __init__(
        self, file: ModelFile, resources: Resources, max_tokens: int, prefix_folder: Path | None
    ) -> None:
        """If `prefix_folder` is given, the KV cache of the prompt's fixed start is saved there."""
        self._file, self._max_tokens = file, max_tokens
        plan, gpus = resources.plan(file.shape, file.required_prompt, max_tokens, file.path)
        self.plan = plan
        if file.shape.weight_bytes > GIB:
            log.info("Loading %s %s.", file.name, file.kind)
        # Load on another thread, because this one would miss a Ctrl-C while in native code.
        with ThreadPoolExecutor(1) as loader:
            weights = result_of(loader.submit(Model, file.path, gpus, plan.gpu_layers))
        self.encoder = Encoder(file.required_prompt, file.chat, file.token_rules, weights.tokenize)
        code = __version__, build_description()
        key = file.fingerprint, file.path.stat().st_mtime_ns, plan.device, plan.gpu_layers, code
        prefix = PrefixCache(self.encoder.prefix(), prefix_folder, key)
        if len(prefix.tokens) >= plan.max_cells:  # It has more tokens than was estimated.
            weights.close()
            raise StepEvalError(
                f"The prompt alone has {len(prefix.tokens):,} tokens, and {plan.budget / GIB:.2f} "
                f"GiB of memory has room for only {plan.max_cells:,}. Raise --memory."
            )
        threads = resources.threads or threads_for(file.shape)
        self.worker = Worker(Setup(weights, file.shape, plan, threads, file.end_tokens, prefix))

    def request(
        self,
        case: Case,
        prompt: list[int],
        deliver: Callable[[Completion], None],
        is_abandoned: Callable[[], bool],
    ) -> Request:
        steps = len(case.reference_steps), len(case.candidate_steps)
        return Request(
            prompt=prompt,
            grammar=grammar_for(*steps, open_ended=True),
            max_tokens=self._max_tokens,
            repetition_penalty=self._file.repetition_penalty,
            may_override_end=lambda text: verdict_offset(text) is not None,
            means_the_same=keeps_verdict,
            deliver=deliver,
            is_abandoned=is_abandoned,
        )
