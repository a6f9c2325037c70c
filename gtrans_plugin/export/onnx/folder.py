"""The folder: the graph, the vocabulary and the description."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch

from ...corpus.shortlist import Shortlist, learn_shortlist
from ...errors import InputError
from ...loading.kinds import language_pairs
from ...models.config import ONNX
from ...search.limits import limit_terms
from ...store.folder import ONNX_NAME, check_destination
from ...store.settings import Decoding, TextRules
from ...tasks.frame import MULTILINGUAL, frame_of
from ...text.symbols import are_characters
from ..core import as_core
from ..folder import described_folder, task_languages
from ..source import load_for_export
from .search import Search

logger = logging.getLogger(__name__)

OPSET, IR_VERSION = 23, 11
GRAPH_VERSION = 1  # of the inputs, the outputs and the facts below
MOST_BYTES = 2_000_000_000  # protobuf's limit, less some room


def export_onnx(
    data: Path,
    path: Path,
    output: Path,
    *,
    ema: bool = False,
    groups: Mapping[str, Any] | None = None,
    decoding: Decoding | None = None,
    text: TextRules | None = None,
    bpe_codes: Path | None = None,
    overwrite: bool = True,
    fast: bool = False,
    shortlist: Path | None = None,
) -> None:
    """Like `export_folder`. `fast` trades exactness for speed, with a shortlist from the data in `shortlist`."""
    check_destination(output, data, path, overwrite)
    decoding = decoding or Decoding()
    if decoding.no_repeat_ngram_size:
        raise InputError("--format onnx cannot forbid repeated n-grams; give --no-repeat-ngram-size 0")
    model, config, task = load_for_export(data, path, ema, groups)
    if config.task._name not in ("translation", MULTILINGUAL):
        raise InputError(f"{path} is for --task {config.task._name}, and --format onnx takes translation models only")
    core = as_core(model, config, task, path, "--format onnx").float().eval()
    if flags := core.config.unknown_to(ONNX):
        raise InputError(f"{path} has {', '.join(flags)}, which --format onnx does not support; use --format folder")
    if 4 * sum(weight.numel() for weight in core.parameters()) > MOST_BYTES:
        raise InputError(f"{path} has more than the 2 GB of weights that an ONNX file can hold")

    sources, targets = task_languages(config.task)
    frames = {one: {other: frame_of(config.task, task, (one, other)) for other in targets} for one in sources}
    a, b = limit_terms(decoding.max_len_a, decoding.max_len_b, are_characters(task.target_dictionary.symbols))
    defaults = {"beam": decoding.beam, "lenpen": decoding.lenpen, "max_length": max(b, 200) if a else b}
    search = Search(core, frames[sources[0]][targets[0]].target_start, defaults, core.decoder.max_positions() - 1)
    if fast:
        core.decoder.mixer.mix = "logit"
        search.early_stop = search.int8 = True
        search.shortlist = _shortlist(shortlist, data, config.task, task)
    facts = {
        "version": GRAPH_VERSION,
        "frames": frames,
        "reads_source_tag": getattr(config.task, "encoder_langtok", None) == "src",
        "max_source_length": core.encoder.max_positions(),
        "max_length": search.max_length,
        "most_beams": len(search.shortlist.always if search.shortlist else task.target_dictionary) - 2,
        "early_stop": search.early_stop,
    }
    with described_folder(data, output, config, decoding, text, bpe_codes) as staging:
        (staging / ONNX_NAME).write_bytes(onnx_model(search, facts).SerializeToString())


@torch.no_grad()
def onnx_model(search: Search, facts: Mapping[str, Any]) -> onnx.ModelProto:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(search.graph(), opset_imports=opsets, ir_version=IR_VERSION, producer_name="gtrans")
    onnx.helper.set_model_props(model, {"gtrans": json.dumps(facts)})
    return model


def _shortlist(given: Path | None, data: Path, settings: Any, task: Any) -> Shortlist | None:
    """By default from the data folder, which `gtrans train` keeps beside its model."""
    usual = (data, data.absolute().parent / "data")
    folder = given or next((one for one in usual if any(one.glob("train.*.idx"))), None)
    pairs = (
        language_pairs(settings) if settings._name == MULTILINGUAL else [(settings.source_lang, settings.target_lang)]
    )
    try:
        return learn_shortlist(folder or data, pairs, task.source_dictionary, task.target_dictionary)
    except InputError as error:
        if given:
            raise
        logger.warning("%s; the export has none, unless --shortlist names the model's data folder", error)
        return None
