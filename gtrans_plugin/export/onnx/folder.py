"""Writes the model folder of an ONNX export, with the graph in place of the checkpoint."""

import json
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import onnx
import torch

from ...corpus.shortlist import Shortlist, learn_shortlist
from ...errors import InputError, require
from ...loading.kinds import Kind, ManyDirections, reads_source_tag
from ...loading.models import Loaded
from ...models.imported import ImportedModel
from ...search.limits import limit_terms
from ...store.folder import ONNX_NAME, ONNX_WEIGHTS, PathLike, check_destination
from ..core import as_core
from ..folder import described_folder
from ..formats import Export, Format
from ..probe import Answer, Probe
from .reading import read_graph
from .search import Search

logger = logging.getLogger(__name__)

OPSET, IR_VERSION = 23, 11
GRAPH_VERSION = 1  # of the inputs, the outputs and the facts below
MOST_BYTES = 1_500_000_000  # protobuf's limit is 2 GB, and --fast stores the embeddings twice


def _check(export: Export) -> None:
    require("onnxruntime", "onnx", "--format onnx")
    check_destination(export.output, export.source.claim, [export.source.path])
    if export.decoding.no_repeat_ngram_size:
        raise InputError("--format onnx cannot forbid repeated n-grams; give --no-repeat-ngram-size 0")


def _write(export: Export, loaded: Loaded) -> None:
    decoding, task = export.decoding, loaded.task
    loaded.require(Kind.TRANSLATOR, otherwise="--format onnx does not take it")
    core = as_core(loaded, "--format onnx").float().eval()

    sources, targets = loaded.source_languages, loaded.target_languages
    frames = {one: {other: loaded.frame((one, other)) for other in targets} for one in sources}
    a, b = limit_terms(decoding.max_len_a, decoding.max_len_b)
    defaults = {"beam": decoding.beam, "lenpen": decoding.lenpen, "max_length": max(b, 200) if a else b}
    search = Search(core, frames[sources[0]][targets[0]].target_start, defaults, core.decoder.max_positions() - 1)
    with described_folder(export, loaded) as staging:
        if export.options.fast:
            # Rounding could hide a small difference, so the exact graph must pass first.
            export.verifier.require(read_graph(_save(search, {}, staging), export.verifier.probe))
            core.decoder.mixer.mix = "logit"
            search.early_stop = search.int8 = True
            search.shortlist = _shortlist(export.options.shortlist, loaded)
            export.verifier.read = partial(_read, fast=search)
        facts = {
            "version": GRAPH_VERSION,
            "frames": frames,
            "reads_source_tag": reads_source_tag(loaded.setup.settings),
            "max_source_length": core.encoder.max_length,
            "max_length": search.max_length,
            "most_beams": len(search.shortlist.always if search.shortlist else task.target_dictionary) - 2,
            "early_stop": search.early_stop,
        }
        _save(
            search,
            facts | {"prefixes": asdict(core.config.prefixes)} if isinstance(core, ImportedModel) else facts,
            staging,
        )


def _save(search: Search, facts: Mapping[str, Any], folder: Path) -> Path:
    """Weights that the graph's file could not hold go into a file beside it."""
    is_large = 4 * sum(weight.numel() for weight in search.model.parameters()) > MOST_BYTES
    with (folder / ONNX_WEIGHTS).open("wb") if is_large else nullcontext() as weights:
        (folder / ONNX_NAME).write_bytes(onnx_model(search, facts, weights).SerializeToString())
    return folder / ONNX_NAME


def _read(folder: Path, probe: Probe, fast: Search | None = None) -> Answer:
    return read_graph(folder / ONNX_NAME, probe, fast)


@torch.no_grad()
def onnx_model(search: Search, facts: Mapping[str, Any], weights: BinaryIO | None = None) -> onnx.ModelProto:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(
        search.graph(weights), opset_imports=opsets, ir_version=IR_VERSION, producer_name="gtrans"
    )
    onnx.helper.set_model_props(model, {"gtrans": json.dumps(facts)})
    return model


def _shortlist(given: PathLike | None, loaded: Loaded) -> Shortlist | None:
    """Learns it from `given`, or else from the data folder, which `gtrans train` keeps beside its model."""
    usual = (loaded.data, loaded.data.absolute().parent / "data")
    folder = Path(given or next((one for one in usual if any(one.glob("train.*.idx"))), loaded.data))
    task = loaded.task
    directions = loaded.setup.directions()
    try:
        if isinstance(loaded.setup, ManyDirections):
            raise InputError("a shortlist suits one direction: import the model with --source-lang and --target-lang")
        return learn_shortlist(folder, directions, task.source_dictionary, task.target_dictionary)
    except InputError as error:
        if given:
            raise
        logger.warning("%s; the export has none, unless --shortlist names the model's data folder", error)
        return None


export_onnx = Format("onnx", _check, _write, _read)
