"""A Hugging Face model as a fairseq model folder."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import ARCH_CONFIG_REGISTRY

from ..errors import InputError
from ..export.portable import portable_checkpoint
from ..files import Claim
from ..models.vocabulary import bind_vocabulary
from ..options import flag_name
from ..store.checkpoint import IN_FOLDER, origin_of, require_finite, save_checkpoint_as
from ..store.folder import MODEL_NAME, Description, check_destination, writing_folder
from ..tasks.raw_text import raw_text_settings
from ..text.tokenizers import load_tokenizer
from .bart import Bart
from .conversion import Conversion
from .family import SPECIAL_TOKENS, Family, Flags
from .m2m_100 import M2M100
from .marian import Marian
from .mbart import MBart50
from .options import ImportOptions
from .published import Published
from .t5 import T5
from .translators import TranslatorFamily
from .xlmr import Xlmr

# Each family stands under the `model_type` of its config.json.
TRANSLATORS: dict[str, TranslatorFamily] = {"marian": Marian(), "m2m_100": M2M100(), "mbart": MBart50(), "t5": T5()}
PRETRAINED: dict[str, type[Family]] = {"bart": Bart, "xlm-roberta": Xlmr}
UNTRAINED = {"optimizer_history": [{"criterion_name": "CrossEntropyCriterion"}], "extra_state": {}}


def import_model(name: str, output: Path, overwrite: bool = False, options: ImportOptions | None = None) -> str:
    """Writes a model folder from a name on the hub or from a saved model's folder, and gives its fairseq `--arch`."""
    check_destination(output, Claim("", overwrite=True))  # which model it may replace is known only after the download
    options = options or ImportOptions()
    with _loading(name, "" if Path(name).exists() else " (check the name: it must be a folder, or a model on the hub)"):
        published = Published(name)
    kind = _kind(published, options)
    if kind in TRANSLATORS:
        return _import_translator(TRANSLATORS[kind], published, options, output, overwrite)
    return _import_pretrained(PRETRAINED[kind], published, output, overwrite)


def _kind(published: Published, options: ImportOptions) -> str:
    name, kind, known = published.name, published.settings.get("model_type"), [*TRANSLATORS, *PRETRAINED]
    if kind is None:
        raise InputError(f"{name} has no config.json that names its model type")
    if kind not in known:
        raise InputError(f"{name} is a {kind} model; only {', '.join(known[:-1])} and {known[-1]} can be imported")
    if published.settings.get("auto_map"):
        raise InputError(f"{name} needs code of its own, which is never run here")
    usable = (
        [] if kind in PRETRAINED else [item.name for item in fields(options) if item.name != "prompt" or kind == "t5"]
    )
    for option, value in vars(options).items():
        if value is not None and option not in usable:
            raise InputError(f"{flag_name(option)} has no use with {name}, a {kind} model")
    return kind


def _import_translator(
    family: TranslatorFamily, published: Published, options: ImportOptions, output: Path, overwrite: bool
) -> str:
    with _loading(published.name):
        conversion = Conversion(family, published, options)
        weights, description = conversion.weights(), conversion.description()
    require_finite(Path(published.name), weights)
    claim = Claim(origin_of([{"model": weights}]), overwrite)
    config = _config(conversion.flags, conversion.dictionary)
    state = portable_checkpoint(UNTRAINED, config, weights, claim.origin)
    # fairseq's `from_pretrained` takes its tokeniser and its search from here.
    state["cfg"]["bpe"] = raw_text_settings(".", config.task)
    search, own = state["cfg"]["generation"], asdict(description.decoding)
    search |= {name: one for name, one in own.items() if one is not None and name in search}
    with writing_folder(output, description, claim) as staging:
        conversion.write_vocabulary(staging)
        save_checkpoint_as(state | {IN_FOLDER: True}, staging / MODEL_NAME)
    return family.architecture


def _import_pretrained(family_class: type[Family], published: Published, output: Path, overwrite: bool) -> str:
    with _loading(published.name):
        family = family_class(published)
        description = Description(architecture="", task="", published=published.publication())
    claim = Claim(origin_of([{"model": family.model.state_dict()}]), overwrite)
    with writing_folder(output, description, claim) as staging:
        symbols, bpe = family.write_tokenizer(staging)
        dictionary = _dictionary(published.name, family.tokenizer, symbols)
        dictionary.save(str(staging / "dict.txt"))
        flags, weights = family.convert(len(dictionary) + 1)
        state = portable_checkpoint(UNTRAINED, _config(flags, dictionary), weights, claim.origin)
        # A stored tokeniser outranks the default of BART's `from_pretrained`, which is a download.
        state["cfg"]["bpe"] = bpe
        save_checkpoint_as(state | {IN_FOLDER: True}, staging / MODEL_NAME)
        description.architecture, description.task = flags["arch"], flags["task"]
        description.text.normalization = load_tokenizer(staging, None).normalization
    return flags["arch"]


@contextmanager
def _loading(name: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the libraries' own classes share no narrower base
        raise InputError(f"cannot load {name}: {(str(error).strip() or repr(error)).splitlines()[0]}{hint}") from None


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
