"""A Hugging Face model as a fairseq model folder."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import ARCH_CONFIG_REGISTRY

from ..errors import InputError, require
from ..export.portable import portable_checkpoint
from ..files import Claim
from ..models.vocabulary import bind_vocabulary
from ..store.checkpoint import IN_FOLDER, origin_of, save_checkpoint_as
from ..store.folder import MODEL_NAME, Description, check_destination, writing_folder
from ..text.tokenizers import load_tokenizer
from .bart import Bart
from .family import SPECIAL_TOKENS, Family, Flags
from .xlmr import Xlmr

FAMILIES: dict[str, type[Family]] = {"bart": Bart, "xlm-roberta": Xlmr}  # by the `model_type` in config.json
UNTRAINED = {"optimizer_history": [{"criterion_name": "CrossEntropyCriterion"}], "extra_state": {}}


def import_model(name: str, output: Path, overwrite: bool = False) -> str:
    """Writes a model folder, and gives the model's fairseq `--arch`."""
    check_destination(output, Claim("", overwrite=True))  # which model it may replace is known only after the download
    family = _load(name)
    claim = Claim(origin_of([{"model": family.model.state_dict()}]), overwrite)
    description = Description(architecture="", task="")
    with writing_folder(output, description, claim) as staging:
        symbols, bpe = family.write_tokenizer(staging)
        dictionary = _dictionary(name, family.tokenizer, symbols)
        dictionary.save(str(staging / "dict.txt"))
        flags, weights = family.convert(len(dictionary) + 1)
        state = portable_checkpoint(UNTRAINED, _config(flags, dictionary), weights, claim.origin)
        # A stored tokeniser outranks the default of BART's `from_pretrained`, which is a download.
        state["cfg"]["bpe"] = bpe
        save_checkpoint_as(state | {IN_FOLDER: True}, staging / MODEL_NAME)
        description.architecture, description.task = flags["arch"], flags["task"]
        description.text.normalization = load_tokenizer(staging, None).normalization
    return flags["arch"]


def _load(name: str) -> Family:
    transformers = require("transformers", "pretrained", "gtrans import")
    transformers.logging.set_verbosity_error()  # it would list the heads that are left out
    try:
        kind = transformers.PretrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind is None:
            raise InputError(f"{name} has no config.json that names its model type")
        if kind not in FAMILIES:
            raise InputError(f"{name} is a {kind} model; only {' and '.join(FAMILIES)} can be imported")
        return FAMILIES[kind](transformers, name)
    except InputError:
        raise
    except Exception as error:  # the libraries' own classes share no narrower base
        raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None


def _dictionary(name: str, tokenizer: Any, symbols: list[str]) -> Dictionary:
    """The tokeniser's symbols without the mask, which fairseq's tasks append themselves."""
    dictionary = Dictionary()
    for symbol in symbols:
        dictionary.add_symbol(symbol)
    specials = tokenizer.convert_ids_to_tokens(list(range(len(SPECIAL_TOKENS))))
    if specials != SPECIAL_TOKENS or not tokenizer.mask_token_id == len(dictionary) == len(tokenizer) - 1:
        raise InputError(f"{name}'s tokeniser must start with {' '.join(SPECIAL_TOKENS)} and end with <mask>")
    return dictionary


def _config(flags: Flags, dictionary: Dictionary) -> Any:
    args = Namespace(**flags, data=".", seed=1, criterion="cross_entropy")
    ARCH_CONFIG_REGISTRY[args.arch](args)
    bind_vocabulary(args, dictionary, dictionary)
    return convert_namespace_to_omegaconf(args)
