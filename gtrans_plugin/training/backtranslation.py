"""`--monolingual`: target-language text, translated backwards into more training pairs (Sennrich et al. 2016).

Each made-up source starts with a tag, so that the model can tell it from real ones (Caswell et al. 2019). The tag is
`<s>`, which every vocabulary has, which translation never uses, and which no text is encoded as.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, islice
from pathlib import Path

from ..corpus.binary import BinaryWriter
from ..errors import InputError
from ..files import staging_folder
from ..inference.translator import Translator
from ..text.codec import Codec

CHUNK_LINES = 1000  # the time is checked after each
MOST_REPEATS = 8


def unused_split(data: Path) -> str:
    """fairseq reads `train`, `train1`, `train2` and so on as one set, up to the first that is missing."""
    return next(f"train{number}" for number in count(1) if not any(data.glob(f"train{number}.*.idx")))


def back_translate(
    reverse: Translator,
    lines: Iterable[str],
    held_out: Collection[str],
    stem: Path,
    languages: tuple[str, str],
    max_length: int,
    has_time: Callable[[int], bool],
) -> dict[str, int]:
    """Writes the split `stem`, and counts what became of the lines. `has_time` is told how many are translated."""
    target, source = reverse.source, reverse.target
    counts = Counter({"translated": 0})
    usable = _usable(lines, held_out, target, max_length, counts)
    with staging_folder(stem.parent) as staging:
        names = (f"{stem.name}.{'-'.join(languages)}.{language}" for language in languages)
        writers = [BinaryWriter(staging / name, len(source.dictionary)) for name in names]
        while (not counts["translated"] or has_time(counts["translated"])) and (
            chunk := list(islice(usable, CHUNK_LINES))
        ):
            made_up = source.encode(reverse.translate(chunk))
            writers[0].add([[source.dictionary.bos(), *ids[:-1][: max_length - 2], ids[-1]] for ids in made_up])
            writers[1].add(target.encode(chunk))
            counts["translated"] += len(chunk)
        if not counts["translated"]:
            raise InputError(f"no line of --monolingual can be used ({describe(counts)})")
        for writer in writers:
            writer.finish()
    counts["left for lack of time"] = sum(1 for _ in lines)
    return dict(counts)


def _usable(
    lines: Iterable[str], held_out: Collection[str], codec: Codec, max_length: int, counts: Counter[str]
) -> Iterator[str]:
    seen: set[int] = set()
    for line in filter(None, lines):
        (ids,) = codec.encode([line])
        if line in held_out:
            counts["in the validation or test set"] += 1
        elif hash(line) in seen:
            counts["repeated"] += 1
        elif len(ids) > max_length:
            counts["over-long"] += 1
        elif codec.dictionary.unk() in ids:
            counts["with characters that the corpus lacks"] += 1
        else:
            seen.add(hash(line))
            yield line


def describe(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {fate}" for fate, number in counts.items() if number) or "it is empty"


def real_repeats(real: int, made_up: int) -> int:
    """How often an epoch shows each real pair, for those to be about a third of it."""
    return max(1, min(round(made_up / real / 2), MOST_REPEATS))
