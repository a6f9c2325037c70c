"""The peak memory of importing and fine-tuning a model of NLLB-600M's shape. It needs Linux, and 25 GB of disk."""

import argparse
import io
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece

from .. import inputs
from ..paths import RUNS
from ..store import Store

TABLES = {
    "memory-large-model": """The model has the published configuration of `facebook/nllb-200-distilled-600M`, with
        random weights and a generated vocabulary. `gtrans train` has its defaults, and makes 2 updates on Multi30k. It
        adds a character, and translates 16 validation pairs before and after, cut at 6 tokens since random
        weights never end a sentence. Longer translations take more memory. It writes and opens a model folder, but
        delivers none, since random weights gain nothing. The memory of all the command's processes is summed 20 times a
        second. Mapped files are the weights and the libraries, whose pages the system can drop and read again."""
}
SHAPE = {"vocab_size": 256_206, "d_model": 1024, "layers": 12, "ffn_dim": 4096, "attention_heads": 16}
TINY_SHAPE = {"vocab_size": 5000, "d_model": 16, "layers": 1, "ffn_dim": 16, "attention_heads": 2}
TAGS = ["deu_Latn", "eng_Latn", "ces_Latn"]
LEARNED_PIECES, SAMPLE_SECONDS = 4000, 0.05


def save_random_model(shape: dict[str, int], folder: Path) -> None:
    import transformers

    from gtrans_plugin.importers.subwords import Subwords, merges_of
    from gtrans_plugin.text.subwords import SPECIAL_IDS

    learned, text = io.BytesIO(), (line for side in inputs.sentences("train") for line in side[:5000])
    options: dict[str, Any] = {
        "model_type": "bpe",
        "vocab_size": LEARNED_PIECES,
        "character_coverage": 1,
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=text, model_writer=learned, **options, **SPECIAL_IDS)
    subwords = Subwords.FromString(learned.getvalue())
    fillers = (f"ж{number}" for number in range(shape["vocab_size"] - LEARNED_PIECES - len(TAGS) - 1))
    words = {word: index for index, word in enumerate([*(one.piece for one in subwords.pieces), *fillers, *TAGS])}
    transformers.NllbTokenizer(vocab=words, merges=merges_of(subwords), extra_special_tokens=TAGS).save_pretrained(
        folder
    )
    sizes = {f"{side}_{name}": shape[name] for side in ("encoder", "decoder") for name in list(shape)[2:]}
    config = transformers.M2M100Config(vocab_size=shape["vocab_size"], d_model=shape["d_model"], **sizes)
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)


def session_bytes(session: int) -> tuple[int, int]:
    """Sums the memory that a session's processes hold, without their mapped files and with them."""
    own = resident = 0
    for process in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208 (it runs often)
        with suppress(OSError):
            if os.getsid(int(process)) == session:
                _, pages, mapped = map(int, Path("/proc", process, "statm").read_text().split()[:3])
                own, resident = own + pages - mapped, resident + pages
    return own * os.sysconf("SC_PAGE_SIZE"), resident * os.sysconf("SC_PAGE_SIZE")


def peak_gigabytes(*command: object) -> list[float]:
    peaks = [0, 0]
    with tempfile.TemporaryFile("w+") as log:
        words = list(map(str, command))
        with subprocess.Popen(words, stdout=sys.stderr, stderr=log, start_new_session=True) as process:
            try:
                while process.poll() is None:
                    peaks = list(map(max, peaks, session_bytes(process.pid)))
                    time.sleep(SAMPLE_SECONDS)
            finally:
                process.terminate()
        log.seek(0)
        said = log.read()
    if process.returncode and not any(cause in said for cause in ("lowered the valid", "no real gain", "chance gives")):
        sys.exit(said)
    return [round(peak / 1e9, 2) for peak in peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=["default", "fp32"], default=["default", "fp32"])
    parser.add_argument("--again", action="store_true", help="repeat what is stored, too")
    parser.add_argument("--tiny", action="store_true", help="a tiny model, to see that the script works")
    args = parser.parse_args()
    store = Store.of(__file__, TABLES, args.again, rehearsal=args.tiny)
    folder = RUNS / ("large-model-tiny" if args.tiny else "large-model")
    published, model = folder / "published", folder / "model"
    if not (published / "config.json").exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # which gives its memory back
            pool.submit(save_random_model, TINY_SHAPE if args.tiny else SHAPE, published).result()
    pairs = [f"{source}\t{target}\n" for source, target in zip(*inputs.sentences("val"), strict=True)]
    for name, part in (
        ("train", [*pairs[20:], "Es kostet 5 £.\tIt costs £5.\n"]),
        ("valid", pairs[:16]),
        ("test", pairs[16:20]),
    ):
        (folder / f"{name}.tsv").write_text("".join(part), "utf-8")

    importing = partial(peak_gigabytes, "gtrans", "import", published, "--output", model)

    def training(precision: str) -> list[float]:
        if not model.exists():
            importing()
        about = json.loads((model / "gtrans.json").read_text("utf-8"))
        about["decoding"] |= {"max_len_a": 0, "max_len_b": 6, "firm_limit": True}
        (model / "gtrans.json").write_text(json.dumps(about), "utf-8")
        command = ["gtrans", "train", folder / "train.tsv", "-s", "de", "-t", "en", "--from", model]
        command += ["--valid", folder / "valid.tsv", "--test", folder / "test.tsv", "--output", folder / "run"]
        flags = ["--cpu", "--max-update", 2, *(["--fp32"] if precision == "fp32" else [])]
        try:
            return peak_gigabytes(*command, "--minutes", 600, "--", *flags)
        finally:
            shutil.rmtree(folder / "run", ignore_errors=True)

    rows = [["`gtrans import`", *store.measured("import", importing)]]
    for precision in args.precisions:
        title = "`gtrans train --from`" + (", in fp32" if precision == "fp32" else "")
        rows.append([title, *store.measured(f"training, {precision}", partial(training, precision))])
    store.record("memory-large-model", ["Command", "Peak GB", "With mapped files"], rows)


if __name__ == "__main__":
    main()
