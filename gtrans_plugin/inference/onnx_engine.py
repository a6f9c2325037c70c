"""A folder from `--format onnx`, run by ONNX Runtime. It needs neither torch nor fairseq."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .. import machine
from ..errors import InputError, require
from ..options import Options, flag_name
from ..search.limits import MOST_SHARED_BEAMS, limit_terms
from ..store.folder import ONNX_NAME, ONNX_WEIGHTS, Description
from ..store.settings import Decoding
from ..text.codec import Codec
from ..text.languages import choose_languages
from ..text.prefixes import Prefixes
from ..text.symbols import EOS, PAD, Symbols
from ..text.tokenizers import dictionary_file, load_tokenizer
from .engine import Scored
from .options import EngineOptions, Outputs

METADATA_KEY = "gtrans"
GRAPH_VERSION = 1
LARGE_MODEL_BYTES = 40_000_000  # below, an operator is too small to share among threads, so they take a batch each
GPU_SCALE = 2  # ONNX Runtime does not tell how much memory a GPU has, so its batches suit a small one
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Every graph has these, in these versions. Left to the CPU, they would take each step's tensors off the card and back.
NEEDED_KERNELS = {"Loop": 23, "Attention": 23}
PREFIXES = ("source_prefix", "target_prefix")  # the inputs that tell an imported model its direction
LEAST_SHARE = 4  # sentences that are worth a thread

_sessions: WeakValueDictionary[tuple[str, bool, int], Any] = WeakValueDictionary()  # one serves every direction


class OnnxEngine:
    def __init__(
        self, folder: Path, description: Description, search: Decoding, outputs: Outputs, options: EngineOptions
    ) -> None:
        _refuse_options(folder, search, outputs, options)
        files = [name for name in (ONNX_NAME, ONNX_WEIGHTS) if name in description.files]
        cores, is_large = _cores(), sum((folder / name).stat().st_size for name in files) > LARGE_MODEL_BYTES
        digest = "".join(description.files[name] for name in files)
        self.session = _session(folder / ONNX_NAME, digest, options.cpu, cores if is_large else 1)
        is_gpu = CUDA in self.session.get_providers()
        self.workers, self.batch_scale = 1 if is_large or is_gpu else cores, GPU_SCALE if is_gpu else 1
        facts = _facts(self.session)
        if facts["version"] > GRAPH_VERSION:
            raise InputError(f"{folder} has version {facts['version']}, and this release reads up to {GRAPH_VERSION}")
        if options.early_stop and not facts["early_stop"]:
            raise InputError(f"{folder} is an ONNX export, which stops early only if it was made with --fast")
        if search.beam > (most := min(MOST_SHARED_BEAMS, facts["most_beams"])):
            raise InputError(f"--beam and --nbest are at most {most} with {folder}, an ONNX export")

        self.languages = _direction(description, facts["reads_source_tag"], options)
        self.source, self.target = (
            Codec(load_tokenizer(folder, language), Symbols(dictionary_file(folder, language)))
            for language in self.languages
        )
        source_start, self.source_end, target_start = facts["frames"][self.languages[0]][self.languages[1]]
        self.source_start: list[int] = source_start
        self.max_source_length: int = facts["max_source_length"] - len(source_start)
        self.max_length: int = facts["max_length"]
        self.limit = limit_terms(search.max_len_a, search.max_len_b)
        self.beam = search.beam
        self.inputs = {
            "beam": np.array([search.beam], np.int64),
            # Each hypothesis is a candidate for a repair. But a search that stops early would have to wait for them.
            "nbest": np.array([outputs.nbest if facts["early_stop"] else search.beam], np.int64),
            "lenpen": np.array([search.lenpen], np.float32),
            "start": np.array(target_start, np.int64),
        }
        if prefixes := facts.get("prefixes"):
            chosen = Prefixes(**prefixes).ids(self.languages, self.source.dictionary.indices)
            self.inputs |= {name: np.array(ids, np.int64) for name, ids in zip(PREFIXES, chosen, strict=True) if ids}
            self.max_source_length -= len(chosen[0])

    def length_limit(self, source_length: int) -> int:
        return min(int(self.limit[0] * (len(self.source_start) + source_length) + self.limit[1]), self.max_length)

    def search(self, sources: Sequence[list[int]], batches: Sequence[list[int]]) -> Iterator[dict[int, list[Scored]]]:
        framed = [[*self.source_start, *ids[:-1], self.source_end] for ids in sources]
        jobs = []
        for places in batches:
            limit = self.length_limit(len(sources[places[-1]]))
            parts = max(1, min(self.workers // len(batches), len(places) // LEAST_SHARE))
            jobs += [({place: framed[place] for place in places[part::parts]}, limit) for part in range(parts)]
        if min(self.workers, len(jobs)) <= 1:
            yield from map(self._run, jobs)
            return
        pool = ThreadPoolExecutor(self.workers)
        try:
            yield from pool.map(self._run, jobs)
        finally:
            pool.shutdown(cancel_futures=True)

    def _run(self, job: tuple[dict[int, list[int]], int]) -> dict[int, list[Scored]]:
        sources, limit = job
        width = max(map(len, sources.values()))
        source = np.array([ids + [PAD] * (width - len(ids)) for ids in sources.values()], np.int64)
        tokens, scores = self.session.run(None, self.inputs | {"source": source, "max_length": np.array([limit])})
        if not np.isfinite(scores[:, 0]).all():
            raise InputError("the model's scores are not finite: its weights are broken")
        return {
            place: [
                (path[: path.index(EOS) + 1], total)
                for path, total in zip(paths, totals, strict=True)
                if total > -np.inf
            ]
            for place, paths, totals in zip(sources, tokens.tolist(), scores.tolist(), strict=True)
        }


def _refuse_options(folder: Path, *groups: Options) -> None:
    for group in groups:
        for item in fields(group):
            if item.metadata.get("needs_torch") and getattr(group, item.name) != item.default:
                raise InputError(f"{flag_name(item.name)} cannot be used with {folder}, an ONNX export")


def _direction(description: Description, reads_source_tag: bool, options: EngineOptions) -> tuple[str, str]:
    sources, targets = description.source_languages, description.target_languages
    if description.task != "translation" or not description.has_one_direction:
        needs_source = reads_source_tag or description.task == "translation"
        return choose_languages(sources, targets, needs_source, options.source_lang, options.target_lang)
    for flag, wanted, own in (("source", options.source_lang, sources), ("target", options.target_lang, targets)):
        if wanted not in (None, own[0]):
            raise InputError(f"--{flag}-lang {wanted}: the model translates {sources[0]} to {targets[0]}")
    return sources[0], targets[0]


def _cores() -> int:
    """Those that the process may use, unless `OMP_NUM_THREADS` says how many, as it does for torch."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(machine.usable_cores())


def _session(path: Path, digest: str, cpu: bool, threads: int) -> Any:
    if (session := _sessions.get((digest, cpu, threads))) is None:
        runtime = require("onnxruntime", "onnx", f"the ONNX export {path.parent}")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.enable_mem_pattern = False  # it plans for each set of shapes, and every step has new ones
        session = runtime.InferenceSession(path, options, [CPU])
        # What `--fast` exports stops early, and is in int8, for which CUDA has no kernels.
        if not (cpu or _facts(session).get("early_stop")) and _cuda_has_kernels(runtime):
            session.set_providers([CUDA, CPU])
        _sessions[digest, cpu, threads] = session
    return session


def _facts(session: Any) -> dict[str, Any]:
    return json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])


def _cuda_has_kernels(runtime: Any) -> bool:
    """Asks the installed ONNX Runtime, since 1.23 has neither kernel and later releases added them one by one."""
    if CUDA not in runtime.get_available_providers():
        return False
    try:
        kernels = runtime.capi._pybind_state.get_all_opkernel_def()
    except Exception:  # it starts the provider, which fails without a card or without CUDA's libraries
        return False
    found = {(one.op_name, one.version_range[0]) for one in kernels if one.provider == CUDA and not one.domain}
    return found.issuperset(NEEDED_KERNELS.items())
