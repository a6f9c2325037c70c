"""`--format folder`: any model with all that it needs to run, and nothing that only training needs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from ..loading.models import Loaded
from ..models.imported import publication_of
from ..models.matching import architecture_of, as_dict, usual_task
from ..store.checkpoint import DERIVED, IN_FOLDER, save_checkpoint_as
from ..store.folder import MODEL_NAME, Description, check_destination, companion_files, is_model_folder, writing_folder
from ..store.vocabulary import load_dictionary
from ..tasks.raw_text import raw_text_settings
from ..text.subwords import MODEL_FILE
from ..text.tokenizers import dictionary_name, load_tokenizer, save_tokenizers, tokenizer_prefix
from .formats import Export, Format
from .probe import read_checkpoint_back


def _check(export: Export) -> None:
    """A model folder may be exported onto itself, which cleans it, as long as it keeps all its weights."""
    source, output = export.source, export.output
    own_model = output.resolve() / MODEL_NAME
    is_whole = not (export.options.ema or export.options.groups())
    if is_whole and is_model_folder(output) and source.path.parent.resolve() / source.path.name == own_model:
        source.claim = source.claim._replace(overwrite=True)
        check_destination(output, source.claim)
    else:
        check_destination(output, source.claim, [source.path])


def _write(export: Export, loaded: Loaded) -> None:
    state = export.source.checkpoint(loaded, loaded.model.state_dict())
    del state[DERIVED]  # the description has them, or what the user gave in their place
    config = state["cfg"]
    # fairseq's `from_pretrained` takes its defaults from here.
    search = {name: value for name, value in asdict(export.decoding).items() if name in config["generation"]}
    config["generation"] |= {name: value for name, value in search.items() if value is not None}
    if len(loaded.setup.directions()) > 1:  # its user chooses one
        settings = config["task"]
        (settings if isinstance(settings, dict) else vars(settings)).update(source_lang=None, target_lang=None)
    with described_folder(export, loaded) as staging:
        if not loaded.is_ours and (staging / MODEL_FILE).is_file():  # it then opens without this package too
            config["bpe"] = {"_name": "sentencepiece", "sentencepiece_model": MODEL_FILE}
        else:
            config["bpe"] = raw_text_settings(".", loaded.setup.settings)
        save_checkpoint_as(state | {IN_FOLDER: True}, staging / MODEL_NAME)


@contextmanager
def described_folder(export: Export, loaded: Loaded) -> Iterator[Path]:
    """A model folder that has its vocabulary, for the block to put the weights in."""
    data, codes = loaded.text_folder, export.options.bpe_codes
    sources, targets = loaded.source_languages, loaded.target_languages
    languages: list[str | None] = [*sources, *targets] or [None]
    if has_one_dictionary := not (data / dictionary_name(languages[0])).is_file():  # so its languages may be hundreds
        languages = [*dict.fromkeys(tokenizer_prefix(data, language)[:-1] or None for language in languages)]
    tokenizers = {language: load_tokenizer(data, language, Path(codes) if codes else None) for language in languages}
    text = replace(export.text, normalization=tokenizers[languages[-1]].normalization)
    architecture = architecture_of(as_dict(loaded.config.model))
    description = Description(
        architecture, str(usual_task(loaded.config.task._name)), sources, targets, text, export.decoding
    )
    description.published = publication_of(loaded.model)
    with writing_folder(export.output, description, export.source.claim) as staging:
        save_tokenizers(tokenizers, staging)
        for language in [None] if has_one_dictionary else tokenizers:
            load_dictionary(data, language).save(str(staging / dictionary_name(language)))
        for companion in companion_files(data):
            shutil.copyfile(companion, staging / companion.name)
        yield staging


export_folder = Format("folder", _check, _write, read_checkpoint_back, keeps_code=True)
