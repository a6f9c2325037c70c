"""Writes the model folder of an ONNX export, with the graph in place of the checkpoint."""

import json
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch

from ...corpus.shortlist import Shortlist, learn_shortlist
from ...errors import InputError, require
from ...loading.kinds import Kind, reads_source_tag
from ...loading.models import Loaded
from ...search.limits import limit_terms
from ...store.folder import ONNX_NAME, PathLike, check_destination
from ..core import as_core
from ..folder import described_folder
from ..formats import Export, Format
from ..probe import Answer, Probe
from .reading import read_graph
from .search import Search

logger = logging.getLogger(__name__)

OPSET, IR_VERSION = 23, 11
GRAPH_VERSION = 1  # of the inputs, the outputs and the facts below
MOST_BYTES = 2_000_000_000  # protobuf's limit, less some room


def _check(export: Export) -> None:
    require("onnxruntime", "onnx", "--format onnx")
    check_destination(export.output, export.source.claim, [export.source.path])
    if export.decoding.no_repeat_ngram_size:
        raise InputError("--format onnx cannot forbid repeated n-grams; give --no-repeat-ngram-size 0")


def _write(export: Export, loaded: Loaded) -> None:
    path, decoding, task = export.source.path, export.decoding, loaded.task
    loaded.require(Kind.TRANSLATOR, otherwise="--format onnx does not take it")
    core = as_core(loaded, "--format onnx").float().eval()
    if 4 * sum(weight.numel() for weight in core.parameters()) > MOST_BYTES:
        raise InputError(f"{path} has more than the 2 GB of weights that an ONNX file can hold")

    sources, targets = loaded.source_languages, loaded.target_languages
    frames = {one: {other: loaded.frame((one, other)) for other in targets} for one in sources}
    a, b = limit_terms(decoding.max_len_a, decoding.max_len_b)
    defaults = {"beam": decoding.beam, "lenpen": decoding.lenpen, "max_length": max(b, 200) if a else b}
    search = Search(core, frames[sources[0]][targets[0]].target_start, defaults, core.decoder.max_positions() - 1)
    if export.options.fast:
        # Rounding could hide a small difference, so the exact graph must pass first.
        export.verifier.require(read_graph(onnx_model(search, {}).SerializeToString(), export.verifier.probe))
        core.decoder.mixer.mix = "logit"
        search.early_stop = search.int8 = True
        search.shortlist = _shortlist(export.options.shortlist, loaded)
        export.verifier.read = partial(_read, fast=search)
    facts = {
        "version": GRAPH_VERSION,
        "frames": frames,
        "reads_source_tag": reads_source_tag(loaded.setup.settings),
        "max_source_length": core.encoder.max_positions(),
        "max_length": search.max_length,
        "most_beams": len(search.shortlist.always if search.shortlist else task.target_dictionary) - 2,
        "early_stop": search.early_stop,
    }
    with described_folder(export, loaded) as staging:
        (staging / ONNX_NAME).write_bytes(onnx_model(search, facts).SerializeToString())


def _read(folder: Path, probe: Probe, fast: Search | None = None) -> Answer:
    return read_graph(folder / ONNX_NAME, probe, fast)


@torch.no_grad()
def onnx_model(search: Search, facts: Mapping[str, Any]) -> onnx.ModelProto:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(search.graph(), opset_imports=opsets, ir_version=IR_VERSION, producer_name="gtrans")
    onnx.helper.set_model_props(model, {"gtrans": json.dumps(facts)})
    return model


def _shortlist(given: PathLike | None, loaded: Loaded) -> Shortlist | None:
    """Learns it from `given`, or else from the data folder, which `gtrans train` keeps beside its model."""
    usual = (loaded.data, loaded.data.absolute().parent / "data")
    folder = Path(given or next((one for one in usual if any(one.glob("train.*.idx"))), loaded.data))
    task = loaded.task
    try:
        return learn_shortlist(folder, loaded.setup.directions(), task.source_dictionary, task.target_dictionary)
    except InputError as error:
        if given:
            raise
        logger.warning("%s; the export has none, unless --shortlist names the model's data folder", error)
        return None


export_onnx = Format("onnx", _check, _write, _read)
