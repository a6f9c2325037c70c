"""fairseq's own Transformer as one of ours, which computes the same from the same weights."""

from argparse import Namespace
from dataclasses import fields

from fairseq.models.bart import BARTModel
from fairseq.models.transformer import TransformerModel, TransformerModelBase

from ..errors import InputError
from ..loading.models import Loaded
from ..models.matching import FAIRSEQ_ONLY, as_dict
from ..models.transformer import TransformerCore
from ..models.transformer_config import TransformerConfig
from ..options import flag_name


def as_core(loaded: Loaded, wanted_by: str) -> TransformerCore:
    """Gives the model as a `TransformerCore`. `wanted_by` names the command or format, for the errors."""
    model, path = loaded.model, loaded.paths[0]
    if isinstance(model, TransformerCore):
        return model
    if type(model) not in (TransformerModel, TransformerModelBase, BARTModel):
        raise InputError(f"{path} is a {type(model).__name__}, and {wanted_by} takes Transformers only")
    flags = as_dict(loaded.config.model)
    for side in ("encoder", "decoder"):  # hydra nests them
        flags |= {f"{side}_{name}": value for name, value in as_dict(flags.get(side)).items()}
    problems = [flag_name(name) for name in FAIRSEQ_ONLY if flags.get(name)]
    if flags["activation_fn"] not in ("relu", "gelu"):
        problems.append(f"--activation-fn {flags['activation_fn']}")
    is_pre = [stack.layers[0].normalize_before for stack in (model.encoder, model.decoder)]
    if is_pre[0] != is_pre[1]:
        problems.append("pre-LN on one side alone")
    if model.decoder.project_in_dim or model.decoder.project_out_dim:
        problems.append("embeddings of another width")
    if problems:
        raise InputError(f"{path} has {', '.join(problems)}, which {wanted_by} does not support")

    settings = Namespace(**{item.name: flags.get(item.name) for item in fields(TransformerConfig)})
    settings.residual = "pre" if is_pre[0] else "post"
    settings.encoder_layers, settings.decoder_layers = len(model.encoder.layers), len(model.decoder.layers)
    settings.max_source_positions, settings.max_target_positions = (
        model.encoder.max_positions(),
        model.decoder.max_positions(),
    )
    core = TransformerCore.build_model(settings, loaded.task)
    core.load_state_dict(
        {name: value for name, value in model.state_dict().items() if name.startswith(("encoder.", "decoder."))}
    )
    return core
