"""Turns raw text into a vocabulary and a fairseq data folder."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import sentencepiece
from fairseq.data import Dictionary

from ..errors import InputError
from ..files import staging_folder
from ..store.folder import is_model_folder
from ..store.vocabulary import load_codec
from ..text.casing import CaseCounter, read_casing
from ..text.codec import Codec
from ..text.subwords import SPECIAL_IDS, Normalization, learn_subwords
from ..text.tokenizers import SentencePiece, dictionary_name, load_tokenizer, save_tokenizers
from .binary import BATCH_LINES, SplitReport, SplitWriter, source_names, split_stems
from .destination import check_destination, keep_earlier_vocabulary, own_files, refuse_other_corpus
from .options import VOCAB_SIZE, PrepareOptions
from .overlap import Overlap
from .seen import SEEN_FILE, Seen
from .sources import Languages, Prefixes, Splits, find_sources

logger = logging.getLogger(__name__)

# fairseq's `sentence_prediction` reads folders of these names side by side, so each must keep all of its rows.
CLASSIFICATION_COLUMN = re.compile(r"input[01]|label")


def prepare_corpora(
    corpora: Sequence[Languages],
    prefixes: Prefixes,
    destination: Path,
    options: PrepareOptions,
    kept: Mapping[str, Path] | None = None,
    seen: Seen | None = None,
    show: Callable[[str], object] = logger.info,
) -> dict[Languages, dict[str, SplitReport]]:
    """Writes the splits that `prefixes` names (train, valid, test), with one vocabulary learned on train.

    A language in `kept` takes that folder's vocabulary instead. The new record of training sentences then starts from
    that folder's, unless `seen` is given. `show` is told each corpus's first pair before the slow work starts.
    Empty and over-long pairs are dropped, except from the test set, whose lines must keep their numbers.
    """
    kept = kept or {}
    sources = find_sources(corpora, prefixes, options.columns)
    stems = [
        stem for languages, splits in sources.items() for split in splits for stem in split_stems(split, languages)
    ]
    every_source = [source for splits in sources.values() for group in splits.values() for source in group]
    inputs = [path for source in every_source for path in source.paths]
    check_destination(destination, stems, {language for languages in sources for language in languages}, inputs)
    codecs = {language: load_codec(folder, language) for language, folder in kept.items()}
    if options.placeholders and not all(codec.has_placeholders for codec in codecs.values()):
        raise InputError("--placeholders needs a new vocabulary, or a kept one that was learned with them")
    for description in filter(None, (source.describe() for source in dict.fromkeys(every_source))):
        show(description)
    seen = seen or sum(map(Seen.read, dict.fromkeys(kept.values())), Seen())
    keeps_overlap = options.keep_overlap or bool(CLASSIFICATION_COLUMN.fullmatch(destination.name))
    overlap = _find_overlap(sources, keeps_overlap)
    if not options.overwrite:
        refuse_other_corpus(destination, stems, overlap.given_sentences)
    new = [language for languages in sources for language in languages if language not in codecs]

    with staging_folder(destination, partial(own_files, stems=stems)) as staging:
        if new:
            codecs |= dict.fromkeys(new, _learn_codec(_training_text(sources, new, overlap), options, destination, new))
        reports: dict[Languages, dict[str, SplitReport]] = {languages: {} for languages in sources}
        counters: dict[str, CaseCounter] = defaultdict(CaseCounter)
        for languages, splits in sources.items():
            for split, group in splits.items():
                writer = SplitWriter(staging, split, languages, codecs, options)
                report = reports[languages][split] = writer.report
                if split == "train":
                    rows = chain.from_iterable(map(overlap.training_rows, group))
                    writer.write_with_examples(_counting_case(rows, languages, counters) if languages[1:] else rows)
                    writer.count_symbols(new)
                    report.overlap, report.keeps_overlap = overlap.count_shared(group), keeps_overlap
                else:
                    writer.write(chain.from_iterable(source.rows() for source in group))
                    report.seen_before = overlap.count_seen(group, seen)
                writer.finish(group)
        _write_vocabularies(codecs, staging)
        _write_casing(counters, kept, staging)
        earlier = keep_earlier_vocabulary(destination, staging, stems)
        if not earlier and (destination / SEEN_FILE).is_file():
            seen = Seen.read(destination) + seen  # the models of the earlier text can still be exported from here
        seen.with_hashes(overlap.training_sentences()).write(staging)
    if earlier:
        show(f"the vocabulary has changed; {earlier} keeps the old one for the models trained on it")
    return reports


def _find_overlap(sources: Mapping[Languages, Splits], keep: bool) -> Overlap:
    overlap = Overlap(sources, keep)
    for splits in sources.values():
        if overlap.leaves_nothing(splits["train"]):
            raise InputError(
                f"every line of {source_names(splits['train'])} shares a sentence with the validation or test text, so "
                "nothing is left to train on; give other text for those, or --keep-overlap if the lines are labels"
            )
    return overlap


def _training_text(sources: Mapping[Languages, Splits], wanted: Sequence[str], overlap: Overlap) -> Iterator[str]:
    read: set[Path] = set()  # one language's file may serve several pairs
    for languages, splits in sources.items():
        for source in splits["train"]:
            sides = [side for side, language in enumerate(languages) if language in wanted]
            if not source.is_one_file:
                sides = [side for side in sides if source.paths[side] not in read]
                read.update(source.paths)
            if sides:
                yield from (row[side] for row in overlap.training_rows(source) if all(row) for side in sides)


def _learn_codec(text: Iterator[str], options: PrepareOptions, destination: Path, languages: Sequence[str]) -> Codec:
    model = learn_subwords(
        text,
        options.vocab_size or VOCAB_SIZE,
        options.character_coverage or 1.0,
        options.workers,
        options.unit,
        options.normalization or _earlier_normalization(destination, languages[0]),
        options.placeholders,
    )
    tokenizer = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model))
    dictionary = Dictionary()
    for symbol in tokenizer.symbols[len(SPECIAL_IDS) :]:
        dictionary.add_symbol(symbol, n=0)
    return Codec(tokenizer, dictionary)


def _earlier_normalization(destination: Path, language: str) -> Normalization:
    try:
        return load_tokenizer(destination, language).normalization
    except InputError:
        return "nfc"


def _write_vocabularies(codecs: Mapping[str, Codec], folder: Path) -> None:
    for language, codec in codecs.items():
        codec.dictionary.save(str(folder / dictionary_name(language if len(codecs) > 1 else None)))
    save_tokenizers({language: codec.tokenizer for language, codec in codecs.items()}, folder)


def _counting_case(
    rows: Iterator[Sequence[str]], languages: Languages, counters: Mapping[str, CaseCounter]
) -> Iterator[Sequence[str]]:
    while batch := list(islice(rows, BATCH_LINES)):
        for side, language in enumerate(languages):
            counters[language].add(row[side] for row in batch)
        yield from batch


def _write_casing(counters: Mapping[str, CaseCounter], kept: Mapping[str, Path], folder: Path) -> None:
    """A kept model that has no list knows words that the new text lacks, so a list of the new text would mislead."""
    for language, counter in counters.items():
        earlier = read_casing(kept[language], language) if language in kept else None
        if earlier:
            earlier.extended(counter.casing()).save(folder, language)
        elif not (language in kept and is_model_folder(kept[language])):
            counter.casing().save(folder, language)
