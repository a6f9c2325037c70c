"""A Hugging Face BART or XLM-R as a fairseq model folder."""

import re
import shutil
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import ARCH_CONFIG_REGISTRY
from omegaconf import OmegaConf
from torch import Tensor

from ..errors import InputError, require
from ..models.vocabulary import bind_vocabulary
from ..store.checkpoint import IN_FOLDER, save_checkpoint_as
from ..store.folder import MODEL_NAME, Description, check_destination, writing_folder
from ..text.subwords import MODEL_FILE, load_subwords, pieces
from ..text.tokenizers import BYTE_BPE_FILES, load_tokenizer

Weights = dict[str, Tensor]

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
XLMR_STACK = "encoder.sentence_encoder."
XLMR_NAMES = {
    r"^roberta\.embeddings\.word_embeddings": f"{XLMR_STACK}embed_tokens",
    r"^roberta\.embeddings\.position_embeddings": f"{XLMR_STACK}embed_positions",
    r"^roberta\.embeddings\.LayerNorm": f"{XLMR_STACK}layernorm_embedding",
    r"^roberta\.encoder\.layer\.": f"{XLMR_STACK}layers.",
    r"attention\.self\.(q|k|v)[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "self_attn_layer_norm",
    r"intermediate\.dense": "fc1",
    r"output\.dense": "fc2",
    r"output\.LayerNorm": "final_layer_norm",
    r"^lm_head\.(decoder\.)?": "encoder.lm_head.",
}


def import_model(name: str, output: Path) -> str:
    """Writes a model folder. Gives the model's fairseq `--arch`."""
    transformers = require("transformers", "pretrained", "gtrans import")
    transformers.logging.set_verbosity_error()  # it would list the heads that are left out
    if others := [path for path in (output / MODEL_NAME, *output.glob("*.idx")) if path.exists()]:
        raise InputError(f"--output {output} already holds {others[0].name}; choose another folder")
    check_destination(output)
    try:
        kind = transformers.PretrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind is None:
            raise InputError(f"{name} has no config.json that names its model type")
        if kind not in CONVERTERS:
            raise InputError(f"{name} is a {kind} model; only {' and '.join(CONVERTERS)} can be imported")
        model_class, convert = CONVERTERS[kind]
        model, report = getattr(transformers, model_class).from_pretrained(name, output_loading_info=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        subwords = transformers.utils.cached_file(name, MODEL_FILE) if kind == "xlm-roberta" else None
    except InputError:
        raise
    except Exception as error:  # the libraries' own classes share no narrower base
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(("lm_head", "final_logits"))):
        raise InputError(f"{name} has no weight {missing[0]}")

    description = Description(architecture="", task="")
    with writing_folder(output, description) as staging:
        if subwords:
            shutil.copyfile(subwords, staging / MODEL_FILE)
            symbols = pieces(load_subwords(staging))[3:]  # its own special tokens are three, in another order
            bpe: dict[str, Any] = {"_name": "sentencepiece", "sentencepiece_model": MODEL_FILE}
        else:
            tokenizer.backend_tokenizer.model.save(str(staging))
            symbols = [str(index) for index in range(len(SPECIAL_TOKENS), tokenizer.mask_token_id)]
            vocabulary, merges = BYTE_BPE_FILES
            bpe = {"_name": "hf_byte_bpe", "bpe_vocab": vocabulary, "bpe_merges": merges, "bpe_add_prefix_space": False}
        dictionary = _dictionary(name, tokenizer, symbols)
        dictionary.save(str(staging / "dict.txt"))
        flags, weights = convert(name, model.float(), len(dictionary) + 1)
        save_checkpoint_as(_checkpoint(flags, weights, bpe, dictionary), staging / MODEL_NAME)
        description.architecture, description.task = flags["arch"], flags["task"]
        description.text.normalization = load_tokenizer(staging, None).normalization
    return flags["arch"]


def _dictionary(name: str, tokenizer: Any, symbols: list[str]) -> Dictionary:
    """The tokeniser's symbols without the mask, which fairseq's tasks append themselves."""
    dictionary = Dictionary()
    for symbol in symbols:
        dictionary.add_symbol(symbol)
    specials = tokenizer.convert_ids_to_tokens(list(range(len(SPECIAL_TOKENS))))
    if specials != SPECIAL_TOKENS or not tokenizer.mask_token_id == len(dictionary) == len(tokenizer) - 1:
        raise InputError(f"{name}'s tokeniser must start with {' '.join(SPECIAL_TOKENS)} and end with <mask>")
    return dictionary


def _require(name: str, config: Any, **allowed: tuple[Any, ...]) -> None:
    for setting, values in allowed.items():
        if getattr(config, setting, values[0]) not in values:
            raise InputError(f"{name} has {setting}={getattr(config, setting)}, which fairseq's network has not")


def _bart(name: str, model: Any, words: int) -> tuple[dict[str, Any], Weights]:
    config = model.config
    _require(name, config, activation_function=("gelu", "relu"), tie_word_embeddings=(True,))
    if model.final_logits_bias.any():
        raise InputError(f"{name} has a final_logits_bias, which fairseq's network has not")
    flags = {
        "task": "denoising",
        "arch": "bart_large" if config.d_model == 1024 else "bart_base",
        "encoder_embed_dim": config.d_model,
        "activation_fn": config.activation_function,
        "no_scale_embedding": not config.scale_embedding,
        "max_source_positions": config.max_position_embeddings,
        "max_target_positions": config.max_position_embeddings,
    }
    weights = model.model.state_dict()
    table = weights.pop("shared.weight")
    table = torch.cat([table, table[1:2]])[:words]  # a fine-tuned one may have lost the mask's row: it gets the pad's
    weights["decoder.output_projection.weight"] = table
    for side in ("encoder", "decoder"):
        flags[f"{side}_layers"] = getattr(config, f"{side}_layers")
        flags[f"{side}_ffn_embed_dim"] = getattr(config, f"{side}_ffn_dim")
        flags[f"{side}_attention_heads"] = getattr(config, f"{side}_attention_heads")
        weights |= {f"{side}.embed_tokens.weight": table, f"{side}.version": torch.tensor([3.0])}
    return flags, weights


def _xlmr(name: str, model: Any, words: int) -> tuple[dict[str, Any], Weights]:
    config = model.config
    _require(
        name, config, hidden_act=("gelu", "relu"), layer_norm_eps=(1e-5,), vocab_size=(words,), is_decoder=(False,)
    )
    _require(name, config, position_embedding_type=("absolute",), tie_word_embeddings=(True,))
    flags = {
        "task": "masked_lm",
        "arch": "roberta_large" if config.hidden_size == 1024 else "roberta_base",
        "encoder_layers": config.num_hidden_layers,
        "encoder_embed_dim": config.hidden_size,
        "encoder_ffn_embed_dim": config.intermediate_size,
        "encoder_attention_heads": config.num_attention_heads,
        "activation_fn": config.hidden_act,
        "max_positions": config.max_position_embeddings - 2,
        "tokens_per_sample": config.max_position_embeddings - 2,
    }
    weights = {f"{XLMR_STACK}version": torch.tensor([3.0])}
    for key, value in model.state_dict().items():
        for pattern, replacement in XLMR_NAMES.items():
            key = re.sub(pattern, replacement, key)
        weights[key] = value
    # Every token has the first type, so its embedding is a part of each position's.
    weights[f"{XLMR_STACK}embed_positions.weight"] += weights.pop("roberta.embeddings.token_type_embeddings.weight")[0]
    return flags, weights


CONVERTERS = {"bart": ("BartForConditionalGeneration", _bart), "xlm-roberta": ("XLMRobertaForMaskedLM", _xlmr)}


def _checkpoint(flags: Mapping[str, Any], weights: Weights, bpe: Mapping[str, Any], dictionary: Dictionary) -> Any:
    args = Namespace(**flags, data=".", seed=1, criterion="cross_entropy")
    ARCH_CONFIG_REGISTRY[args.arch](args)
    bind_vocabulary(args, dictionary, dictionary)
    config: Any = OmegaConf.to_container(convert_namespace_to_omegaconf(args), resolve=True, enum_to_str=True)
    # A stored tokeniser outranks the default of BART's `from_pretrained`, which is a download.
    config["bpe"] = bpe
    history = {
        "criterion_name": "CrossEntropyCriterion",
        "optimizer_name": "",
        "lr_scheduler_state": {},
        "num_updates": 0,
    }
    return {
        IN_FOLDER: True,
        "args": None,
        "cfg": config,
        "model": weights,
        "optimizer_history": [history],
        "extra_state": {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}},
    }
