"""The stock Multi30k model fine-tuned for the same time as it is, and as a graft."""

import argparse
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from gtrans_plugin import Translator
from gtrans_plugin.training.launch import Training

from .. import inputs
from ..paths import RUNS
from ..store import Store
from .experiments import translate_and_score

TABLES = {
    "graft": """The stock tiny Multi30k de-en model is fine-tuned for 4 minutes of one core, as it is and as a graft,
        each at the better of two rates on the validation set, with one seed."""
}
SETTINGS = """--criterion fused_probability --label-smoothing 0.1 --optimizer fused_adam --adam-betas (0.9,0.98)
    --lr-scheduler timed --warmup-updates 50 --max-tokens 2048 --num-workers 0 --distributed-world-size 1
    --disable-validation --no-epoch-checkpoints"""
RATES = (1e-3, 2e-3)
MINUTES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    data, folder = inputs.multi30k() / "data", RUNS / "graft"
    stock, graft = inputs.four_epochs("stock") / "checkpoint_best.pt", folder / "graft.pt"
    shutil.rmtree(folder, ignore_errors=True)  # a run that resumed would have had less time
    folder.mkdir()
    inputs.call("gtrans", "graft", data, "--path", stock, "--output", graft)

    def tuned(rate: float, start: Path) -> Path:
        flags = f"{SETTINGS} --lr {rate} --stop-time-hours {MINUTES / 60}".split()
        training = Training(data, folder / f"{start.stem}-{rate}", [*flags, "--finetune-from-model", str(start)])
        training.run()
        return training.last_checkpoint

    def scores(path: Path, split: str, **overrides: str) -> dict[str, float]:
        return translate_and_score(Translator(data, path, model_overrides=overrides), *inputs.sentences(split))[1]

    def row(name: str, path: Path, **overrides: str) -> list[str]:
        valid, test = (scores(path, split, **overrides) for split in ("val", "test_2016_flickr"))
        return [name, f"{valid['BLEU']:.2f}", f"{test['BLEU']:.2f}", f"{test['seconds']:.1f}"]

    with ThreadPoolExecutor(args.jobs) as pool:
        paths = list(pool.map(lambda case: tuned(*case), product(RATES, (stock, graft))))
    plain, fused = (max(paths[kind::2], key=lambda path: scores(path, "val")["BLEU"]) for kind in (0, 1))
    rows = [
        row("the stock model", stock),
        row("its graft", graft),
        row("the stock model, fine-tuned", plain),
        row("the graft, fine-tuned", fused),
        row("its top group alone", fused, decoder_groups="2"),
        row("its lower group alone, 2 of 4 layers", fused, decoder_groups="1"),
    ]
    header = ["Model", "Validation BLEU", "Test BLEU", "Seconds for the test set"]
    Store.of(__file__, TABLES).record("graft", header, rows)


if __name__ == "__main__":
    main()
