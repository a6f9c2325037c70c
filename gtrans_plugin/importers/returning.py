"""`--format huggingface`: an imported translator, fine-tuned or not, as a model of its own family again."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import yaml  # type: ignore[import-untyped, unused-ignore]

from ..errors import InputError, require
from ..export.formats import Export, Format
from ..export.probe import Answer, Probe
from ..files import staging_folder
from ..files.rules import check_output_folder
from ..files.staging import clear_leftovers
from ..loading.models import Loaded
from ..models.imported import ImportedModel, publication_of
from ..models.matching import architecture_of, as_dict
from ..store.settings import Decoding
from ..text.subwords import MODEL_FILE, load_subwords
from ..text.tokenizers import tokenizer_prefix
from .conversion import INPUT_TABLES, OUR_OUTPUT_BIAS, OUR_OUTPUT_TABLE, SEARCH
from .family import Weights
from .huggingface import TRANSLATORS
from .published import NO_LICENCE, WEIGHT_FILES, import_transformers
from .subwords import Subwords
from .translators import OUTPUT_BIAS, OUTPUT_TABLE, Leaving, TranslatorFamily
from .vocabulary import published_rows

PURPOSE, SETTINGS, CARD = "--format huggingface", "config.json", "README.md"
FILES = (
    *(SETTINGS, CARD, WEIGHT_FILES[0], "generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("added_tokens.json", "special_tokens_map.json", "vocab.json", "source.spm", "target.spm", MODEL_FILE),
)


class Return:
    """Holds a model's tokeniser as its family has it. `rows` has our id for each of the family's."""

    def __init__(self, loaded: Loaded, scratch: Path) -> None:
        self.model, self.dictionary = loaded.model, loaded.task.target_dictionary
        self.family = _family_of(loaded)
        self.transformers, self.directions = import_transformers(PURPOSE), loaded.setup.directions()
        sides = (load_subwords(loaded.data, tokenizer_prefix(loaded.data, side)) for side in self.directions[0])
        source, target = (Subwords.FromString(side.serialized_model_proto()) for side in sides)
        self.leaving = Leaving(self.transformers, self.model.config, self.dictionary, source, target, self.directions)
        self.tokenizer = tokenizer = self.family.tokenizer(self.leaving, scratch)
        tokenizer.model_max_length = self.model.config.max_source_positions

        self.prefixes = self.model.config.prefixes
        pieces = {one.piece for side in (source, target) for one in side.pieces}
        tags = {tag for symbols in self.prefixes.languages.values() for tag in symbols.split()} - pieces
        if not self.family.tags_are_pieces:
            known = {*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens}
            tokenizer.add_tokens(sorted(tags - known), special_tokens=True)
        target_prefix = self.prefixes.symbols(self.directions[0])[1] or ["</s>"]
        self.start, self.target_tags = target_prefix[0], target_prefix[1:]
        tokens = tokenizer.convert_ids_to_tokens(list(range(max(tokenizer.get_vocab().values()) + 1)))
        is_barred = self.model.config.output_bias and tokenizer.bos_token is None
        self.rows = published_rows(tokens, tokenizer.pad_token_id, self.dictionary, self.start, is_barred)

    def their_ids(self) -> dict[int, int]:
        return {ours: theirs for theirs, ours in reversed(list(enumerate(self.rows)))}

    def special_ids(self) -> dict[str, int | None]:
        start = self.their_ids()[self.dictionary.index(self.start)]
        names = ("pad_token_id", "bos_token_id", "eos_token_id")
        return {name: getattr(self.tokenizer, name) for name in names} | {"decoder_start_token_id": start}

    def config(self) -> Any:
        kind = getattr(self.transformers, self.family.model_class).config_class
        settings = {"vocab_size": len(self.rows), "architectures": [self.family.model_class], **self.special_ids()}
        if not self.model.config.ties_output:
            settings["tie_word_embeddings"] = False
        return kind(**settings | self.family.config(self.leaving))

    def generation(self, decoding: Decoding) -> Any:
        """Like ours, its search ends once as many translations have ended as there are beams."""
        settings = {theirs: getattr(decoding, ours) for ours, theirs in SEARCH.items()} | self.special_ids()
        settings |= {"early_stopping": True, "max_length": self.model.config.max_target_positions}
        if decoding.beam == 1:
            del settings["early_stopping"], settings["length_penalty"]
        if self.target_tags and len({target for _, target in self.directions}) == 1:
            settings["forced_bos_token_id"] = self.their_ids()[self.dictionary.index(self.target_tags[0])]
        if self.model.config.output_bias:
            settings["bad_words_ids"] = [[self.tokenizer.pad_token_id]]
        return self.transformers.GenerationConfig(**settings)

    def weights(self) -> Weights:
        config, ours, rows = self.model.config, self.model.state_dict(), torch.tensor(self.rows)
        weights = {self.family.input_tables[0]: ours[INPUT_TABLES[0]][rows]}
        if not config.ties_output:
            weights[OUTPUT_TABLE] = ours[OUR_OUTPUT_TABLE][rows]
        if self.family.has_output_bias:
            bias = ours.get(OUR_OUTPUT_BIAS, torch.zeros(len(self.dictionary)))
            weights[OUTPUT_BIAS] = bias[rows][None]
            weights[OUTPUT_BIAS][0, self.tokenizer.pad_token_id] = bias[self.dictionary.pad()]
        for name, weight in ours.items():
            if name not in (*INPUT_TABLES, OUR_OUTPUT_TABLE, OUR_OUTPUT_BIAS):
                names, scale = self.family.names(name, config), self.family.scale(name, config)
                weights |= zip(names, (weight if scale == 1 else weight / scale).chunk(len(names)), strict=True)
        return weights

    def card(self) -> str:
        """Gives a model card with the origin and the licence, and with what the model must be told of its direction."""
        about = publication_of(self.model)
        facts: dict[str, Any] = {"library_name": "transformers", "pipeline_tag": "translation"}
        facts |= {"base_model": about["name"]} if "revision" in about else {}
        facts |= {"license": about["licence"]} if about.get("licence", NO_LICENCE) != NO_LICENCE else {}
        facts["language"] = sorted({language for direction in self.directions for language in direction})
        source, target = self.prefixes.symbols(self.directions[0])
        example = {"from": self.directions[0][0], "to": self.directions[0][1], "source": source, "target": target[1:]}
        return (
            f"---\n{yaml.safe_dump(facts, sort_keys=False)}---\n\n"
            "`gtrans export --format huggingface` wrote this model. In this direction, it reads these tokens before "
            f"the source, and must be made to write these first:\n\n    {json.dumps(example, ensure_ascii=False)}\n"
        )


def _family_of(loaded: Loaded) -> TranslatorFamily:
    architecture = architecture_of(as_dict(loaded.config.model))
    family = next((one for one in TRANSLATORS.values() if one.architecture == architecture), None)
    if family is None or not isinstance(loaded.model, ImportedModel):
        raise InputError(
            f"{loaded.paths[0]} has --arch {architecture}; {PURPOSE} takes only a translator from `gtrans import`, "
            "or a fine-tuning of one"
        )
    return family


def _check(export: Export) -> None:
    import_transformers(PURPOSE)
    source, output = export.source, export.output
    clear_leftovers(output)
    check_output_folder("--output", output, FILES, _own_files(output), [source.path], source.claim)


def _write(export: Export, loaded: Loaded) -> None:
    claim = export.source.claim
    with tempfile.TemporaryDirectory() as scratch:
        back = Return(loaded, Path(scratch))
        export.verifier.read = lambda folder, probe: _read(folder, probe, back)
        with staging_folder(export.output, _own_files, claim) as staging:
            back.tokenizer.save_pretrained(staging)
            config = back.config()
            config.origin = claim.origin
            config.save_pretrained(staging)
            back.generation(export.decoding).save_pretrained(staging)
            (staging / CARD).write_text(back.card(), "utf-8")
            save_file = require("safetensors.torch", "pretrained", PURPOSE).save_file
            save_file(back.weights(), staging / WEIGHT_FILES[0], {"format": "pt"})
            (staging / WEIGHT_FILES[0]).chmod((staging / CARD).stat().st_mode)  # it is written for its owner alone


@torch.no_grad()
def _read(folder: Path, probe: Probe, back: Return | None = None) -> Answer:
    """Runs the export in `transformers`. It scores only the targets' own words, since its ids are others."""
    assert back is not None
    model = getattr(back.transformers, back.family.model_class).from_pretrained(folder).eval()
    ids, values = back.their_ids(), []
    source_prefix, target_prefix = back.prefixes.ids(probe.loaded.languages, back.dictionary.indices)
    for pair in probe.pairs:
        rows = [*source_prefix, *pair.source], [*(target_prefix or probe.frame.target_start), *pair.target]
        source, target = (torch.tensor([[ids[one] for one in row]]) for row in rows)
        log_probs = model(source, decoder_input_ids=target[:, :-1]).logits[0].log_softmax(dim=1)
        values.append(log_probs.gather(1, target[0, 1:, None])[-len(pair.target) :, 0])
    return Answer(probe.pairs, values)


def _own_files(folder: Path) -> list[str]:
    """The files of an earlier export, if that is what the folder holds."""
    try:
        is_export = "origin" in json.loads((folder / SETTINGS).read_bytes()) and (folder / WEIGHT_FILES[0]).is_file()
    except (OSError, ValueError, TypeError):
        return []
    return [name for name in FILES if is_export and (folder / name).is_file()]


export_huggingface = Format("huggingface", _check, _write, _read)
