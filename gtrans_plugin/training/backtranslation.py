"""`--monolingual`: target-language text, translated backwards into more training pairs (Sennrich et al. 2016).

Each made-up source starts with a tag, so that the model can tell it from real ones (Caswell et al. 2019). The tag is
`<s>`, which every vocabulary has, which translation never uses, and which no text is encoded as.
"""

import math
from collections import Counter
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..corpus.binary import BinaryWriter
from ..corpus.seen import Seen, Sentences
from ..errors import InputError
from ..files import staging_folder
from ..loading.defaults import stored_defaults
from ..store.vocabulary import load_codec
from ..text.codec import Codec
from .monolingual import CHUNK_LINES, HELD_OUT, NO_TIME, OVER_LONG, TRANSLATED, AddedText, HeldOut, describe
from .plan import MAX_LENGTH
from .planning import BACK_TRANSLATION_SHARE
from .record import Prepared
from .run import Run

MOST_REPEATS = 8


def unused_split(data: Path) -> str:
    """fairseq reads `train`, `train1`, `train2` and so on as one set, up to the first that is missing."""
    return next(f"train{number}" for number in count(1) if not any(data.glob(f"train{number}.*.idx")))


def reverse_model(run: Run) -> Path:
    return (run.layout.reverse / "checkpoint_best.pt").absolute()


def back_translate(run: Run, prepared: Prepared) -> dict[str, int]:
    """Adds a training split to the data folder, with its sentences to the record, and counts the lines by fate."""
    run.progress.show("back-translating")
    layout, languages = run.layout, run.settings.languages
    end = run.clock.spent() + BACK_TRANSLATION_SHARE * (run.clock.limit or math.inf)
    own = stored_defaults(layout.data, reverse_model(run))[0]
    search: dict[str, Any] = {"max_len_a": own.max_len_a, "max_len_b": own.max_len_b, "beam": 1, "batch_size": 256}
    reverse = run.translator(layout.data, reverse_model(run), **search)
    source, target = (load_codec(layout.data, language) for language in languages)
    held_out = HeldOut(layout)
    added, counts, hashes = AddedText(run), Counter({TRANSLATED: 0}), []
    usable = added.usable_lines(held_out, partial(_fault_of, target), counts)

    with staging_folder(layout.data) as staging:
        stems = (staging / f"{prepared.unused_split}.{'-'.join(languages)}.{language}" for language in languages)
        source_file, target_file = (BinaryWriter(stem, len(source.dictionary)) for stem in stems)
        while (not counts[TRANSLATED] or run.clock.spent() < end) and (chunk := list(islice(usable, CHUNK_LINES))):
            translated = zip(reverse.translate(chunk), chunk, strict=True)
            pairs = [(made_up, line) for made_up, line in translated if made_up not in held_out]
            sources, targets = [made_up for made_up, _ in pairs], [line for _, line in pairs]
            tag = source.dictionary.bos()
            source_file.add([[tag, *ids[:-1][: MAX_LENGTH - 2], ids[-1]] for ids in source.encode(sources)])
            target_file.add(target.encode(targets))
            hashes.append(Sentences.of(pairs, 2).hashes())
            counts.update({TRANSLATED: len(pairs), HELD_OUT: len(chunk) - len(pairs)})
            run.progress.show(f"back-translated {counts[TRANSLATED]:,} lines")
        if not counts[TRANSLATED]:
            raise InputError(f"no line of --monolingual can be used ({describe(counts)})")
        source_file.finish()
        target_file.finish()
        Seen.read(layout.data).with_hashes(np.concatenate(hashes)).write(staging)
    counts[NO_TIME] = added.count() - counts.total()
    return dict(counts)


def _fault_of(codec: Codec, line: str) -> str | None:
    (ids,) = codec.encode([line])
    if len(ids) > MAX_LENGTH:
        return OVER_LONG
    return "with characters that the corpus lacks" if codec.dictionary.unk() in ids else None


def real_repeats(real: int, made_up: int) -> int:
    """Returns how often an epoch shows each real pair, for those to be about a third of it."""
    return max(1, min(round(made_up / real / 2), MOST_REPEATS))
