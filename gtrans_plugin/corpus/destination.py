"""The folder that `prepare` writes: which of its files an earlier run wrote, and what must outlive them."""

import hashlib
import re
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from fairseq.data.indexed_dataset import MMapIndexedDataset

from ..errors import InputError
from ..files.rules import check_output_folder
from ..files.staging import clear_leftovers
from ..store.folder import companion_files, is_model_folder
from ..store.vocabulary import load_codec
from ..text.casing import casing_name
from ..text.tokenizers import BYTE_BPE_FILES, CODES_FILE, EARLIER_VOCABULARY, MODEL_FILE, dictionary_name
from .seen import Hashes, is_among, sentence_hashes

SAMPLED_LINES = 200
INDEX = re.compile(r"(?:train|valid|test)(?:\.[\w-]+\.([\w-]+))?\.idx")


def check_destination(folder: Path, stems: Collection[str], languages: Collection[str], inputs: Iterable[Path]) -> None:
    """Before any work. `stems` are those of the splits that will be written."""
    clear_leftovers(folder)
    if is_model_folder(folder):
        raise InputError(f"--destdir {folder} is a model folder; choose another")
    names = _split_files(stems)
    names += [dictionary_name(language if len(languages) > 1 else None) for language in languages]
    check_output_folder("--destdir", folder, names, own_files(folder, stems), inputs)
    own = _vocabulary_files(folder)
    for name in (f"{prefix}{kind}" for prefix in _prefixes(languages) for kind in (MODEL_FILE, BYTE_BPE_FILES[0])):
        if name not in own and (folder / name).exists():
            raise InputError(f"{folder / name} would be taken for this data's tokeniser; choose another --destdir")


def refuse_other_corpus(folder: Path, stems: Collection[str], given: Callable[[], Hashes]) -> None:
    """A corpus may grow, be cleaned or get other settings: most of the training text there is then among `given`."""
    for stem in stems:
        lines = _sample(folder, stem) if stem.startswith("train") and (folder / f"{stem}.idx").is_file() else []
        if lines and is_among(sentence_hashes(lines), given()).mean() < 0.5:
            raise InputError(
                f"--destdir {folder} holds the data of another corpus; give --overwrite to replace it, "
                "or choose another folder"
            )


def _sample(folder: Path, stem: str) -> list[str]:
    """Returns evenly spread lines of a split, of those that its vocabulary can give back."""
    with suppress(InputError, OSError, ValueError, AssertionError):  # a split that is damaged is no loss
        split = MMapIndexedDataset(str(folder / stem))
        codec = load_codec(folder, stem.rpartition(".")[2] if "." in stem else None)
        rows = (split[place].tolist() for place in range(0, len(split), 1 + len(split) // SAMPLED_LINES))
        return list(filter(None, (codec.decode(ids[:-1]) for ids in rows if codec.dictionary.unk() not in ids)))
    return []


def keeps_text(stem: str) -> bool:
    """fairseq's own references have lost their unknown words, so the text is kept to score against."""
    return stem.startswith(("test", "valid."))


def own_files(folder: Path, stems: Collection[str]) -> list[str]:
    """What an earlier run wrote there, and one that writes `stems` replaces."""
    if not (vocabulary := _vocabulary_files(folder)):
        return []
    splits = _split_files(stem for stem in stems if (folder / f"{stem}.idx").exists())
    if _other_splits(folder, stems):  # they keep their dictionaries
        rewritten = {dictionary_name(stem.rpartition(".")[2] if "." in stem else None) for stem in stems}
        vocabulary = [name for name in vocabulary if name in rewritten or not name.startswith("dict.")]
    staying = {
        casing_name(path.name.split(".")[1]) for path in folder.glob("dict.*.txt") if path.name not in vocabulary
    }
    return [*vocabulary, *splits, *(path.name for path in companion_files(folder) if path.name not in staying)]


def keep_earlier_vocabulary(folder: Path, staging: Path, stems: Collection[str]) -> Path | None:
    """Models may have been trained on it, so a vocabulary that is replaced goes into a folder of its own.

    A split left from it would be read as nonsense, so that is refused.
    """
    earlier, new = ({name: (one / name).read_bytes() for name in _vocabulary_files(one)} for one in (folder, staging))
    old, now = _meaning(earlier), _meaning(new)
    is_same = all(now.get(name, text if name.startswith("dict.") else None) == text for name, text in old.items())
    if is_same and (_other_splits(folder, stems) or old.keys() <= now.keys()):
        return None
    if left := _other_splits(folder, stems):
        raise InputError(
            f"{left[0]} was made with another vocabulary, and this run does not replace it; "
            "remove it, or choose another --destdir"
        )
    name = EARLIER_VOCABULARY + hashlib.sha256(repr(sorted(old.items())).encode()).hexdigest()[:8]
    if not (folder / name).exists():
        (staging / name).mkdir()
        for file in (*earlier, *(path.name for path in companion_files(folder))):
            shutil.copyfile(folder / file, staging / name / file)
    return folder / name


def _split_files(stems: Iterable[str]) -> list[str]:
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("idx", "bin", "txt")[: 2 + keeps_text(stem)]]


def _meaning(files: dict[str, bytes]) -> dict[str, bytes]:
    """A dictionary's counts do not matter."""
    return {
        name: re.sub(rb"(?m) \d+$", b"", text) if name.startswith("dict.") else text for name, text in files.items()
    }


def _other_splits(folder: Path, stems: Collection[str]) -> list[Path]:
    return [index for index in sorted(folder.glob("*.idx")) if index.stem not in stems]


def _prefixes(languages: Iterable[str | None]) -> list[str]:
    return ["", *(f"{language}." for language in languages if language)]


def _vocabulary_files(folder: Path) -> list[str]:
    """The dictionaries and tokenisers of the folder's splits; none unless `prepare` wrote them."""
    languages = {found[1] for path in folder.glob("*.idx") if (found := INDEX.fullmatch(path.name))}

    def present(prefix: str) -> list[str]:
        kinds = ([f"{prefix}{name}" for name in kind] for kind in ([MODEL_FILE], BYTE_BPE_FILES, [CODES_FILE]))
        return next((names for names in kinds if all((folder / name).is_file() for name in names)), [])

    tokenizers = present("") or [name for prefix in _prefixes(languages)[1:] for name in present(prefix)]
    if not (languages and tokenizers) or (folder / "preprocess.log").exists():  # that is `fairseq-preprocess`'s
        return []
    return [*tokenizers, *(name for name in map(dictionary_name, languages) if (folder / name).is_file())]
