"""Turns a published translator into our model's flags, weights and vocabulary, whatever its family."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY

from ..errors import InputError
from ..loading.borrowing import BorrowedWeights
from ..models.imported import ImportedModel
from ..store.folder import Description
from ..store.settings import Decoding, TextRules
from ..text.codec import Codec
from ..text.tokenizers import dictionary_name, save_tokenizers
from .family import Flags, Weights
from .options import ImportOptions
from .published import Published
from .subwords import as_tokenizer, estimated_counts
from .translators import OUTPUT_BIAS, OUTPUT_TABLE, TranslatorFamily
from .vocabulary import Vocabulary

INPUT_TABLES = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
OUR_OUTPUT_TABLE, OUR_OUTPUT_BIAS = "decoder.output_projection.weight", "decoder.output_projection.bias"
BARRED = -100.0  # the bias of a word that the published model does not have
SEARCH = {"beam": "num_beams", "lenpen": "length_penalty", "no_repeat_ngram_size": "no_repeat_ngram_size"}
PROBE = "The dog sees a small cat, and runs."


class Conversion:
    """Making one reads all that it needs of the published model, and refuses what it cannot reproduce."""

    def __init__(self, family: TranslatorFamily, published: Published, options: ImportOptions) -> None:
        self.family, self.published = family, published
        own_flags = family.flags(published)
        self.languages = languages = family.languages(published, options)
        directions = [(one, other) for one in languages.sources for other in languages.targets if one != other]
        if not directions:
            raise InputError(f"--source-lang and --target-lang must differ, but both are {languages.sources[0]}")
        self.direction, self.has_one_direction = directions[0], len(directions) == 1

        source, target = family.subwords(published)
        self.source = as_tokenizer(source)
        self.target = self.source if target is source else as_tokenizer(target)
        table = published.weight(*family.input_tables)
        self.vocabulary = Vocabulary.of(published, len(table), {*self.source.symbols, *self.target.symbols})
        self.dictionary = self.vocabulary.dictionary(
            estimated_counts([source] if target is source else [source, target])
        )
        self._check_tokenizer()

        self.tables = self._tables(table)
        prefixes = languages.prefixes(self.vocabulary.start)
        self.flags: Flags = own_flags | {
            "task": "translation",
            "arch": family.architecture,
            "untied_output": self.tables[OUR_OUTPUT_TABLE] is not self.tables[INPUT_TABLES[0]],
            "output_bias": OUR_OUTPUT_BIAS in self.tables,
            "source_prefix": prefixes.source,
            "target_prefix": prefixes.target,
            "language_symbols": json.dumps(prefixes.languages, ensure_ascii=False),
            "published": json.dumps(published.publication(), ensure_ascii=False),
        }
        if self.has_one_direction:
            self.flags["source_lang"], self.flags["target_lang"] = self.direction

    def description(self) -> Description:
        stated = self.family.generation(self.published)
        search = {ours: stated[theirs] for ours, theirs in SEARCH.items() if stated.get(theirs) is not None}
        sides = (
            ([self.direction[0]], [self.direction[1]])
            if self.has_one_direction
            else (self.languages.sources, self.languages.targets)
        )
        return Description(
            self.family.architecture,
            "translation",
            *sides,
            TextRules(normalization=self.target.normalization),
            Decoding.from_mapping(asdict(Decoding()) | search, self.published.name),
            self.published.publication(),
        )

    def write_vocabulary(self, folder: Path) -> None:
        """With many directions, the languages share one dictionary's file. Only a lone source has its own subwords."""
        source, target = self.direction
        save_tokenizers({source: self.source, target if self.has_one_direction else None: self.target}, folder)
        for language in self.direction if self.has_one_direction else [None]:
            self.dictionary.save(str(folder / dictionary_name(language)))

    def weights(self) -> Weights:
        """Gives every weight that our model has. All but the tables stay on the disk until they are written."""
        model, weights = self._empty_model(), {}
        for name, empty in model.state_dict().items():
            names = [OUTPUT_TABLE] if name in self.tables else self.family.names(name, model.config)
            parts = [self.tables[name]] if name in self.tables else list(map(self.published.weight, names))
            weight, scale = torch.cat(parts) if parts[1:] else parts[0], self.family.scale(name, model.config)
            if weight.shape != empty.shape:
                raise InputError(
                    f"{self.published.name}: {names[0]} has the shape {list(weight.shape)}, "
                    f"but its config.json means {list(empty.shape)}"
                )
            weights[name] = weight if scale == 1 else weight * scale
        return weights

    def _empty_model(self) -> Any:
        args, dictionary = Namespace(**self.flags), self.dictionary
        ARCH_CONFIG_REGISTRY[args.arch](args)
        settings = SimpleNamespace(source_lang=self.direction[0], target_lang=self.direction[1])
        task = SimpleNamespace(cfg=settings, source_dictionary=dictionary, target_dictionary=dictionary)
        with BorrowedWeights():
            return ImportedModel.build_model(args, task)

    def _tables(self, table: torch.Tensor) -> Weights:
        """Gives the weights that have a row for each symbol, in our order."""
        published, rows = self.published, torch.tensor(self.vocabulary.rows)
        if not all(published.weight(name, *self.family.input_tables).equal(table) for name in self.family.input_tables):
            raise InputError(
                f"{published.name} has other embeddings in its decoder than in its encoder, which is not supported"
            )
        tables = dict.fromkeys([*INPUT_TABLES, OUR_OUTPUT_TABLE], table[rows])
        if not (output := published.weight(OUTPUT_TABLE, *self.family.input_tables)).equal(table):
            tables[OUR_OUTPUT_TABLE] = output[rows]
        bias = (
            published.weight(OUTPUT_BIAS).flatten() if OUTPUT_BIAS in published.weights else torch.zeros(len(table))
        )[rows]
        if self.vocabulary.has_added_row:
            bias[0] = BARRED
        return tables | {OUR_OUTPUT_BIAS: bias} if bias.any() else tables

    def _check_tokenizer(self) -> None:
        """A tokeniser of `transformers` may have been set to frame or to cut a text in another way."""
        ours = [self.vocabulary.rows[index] for index in Codec(self.source, self.dictionary).encode([PROBE])[0]]
        theirs = self.published.tokenizer(PROBE)["input_ids"]
        if theirs[int(self.languages.source_prefix == "{source}") :] != ours:
            raise InputError(f"the tokeniser of {self.published.name} does not read a text as its family's does")
