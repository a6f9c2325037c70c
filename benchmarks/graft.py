"""The stock Multi30k model fine-tuned for the same time as it is, and as a graft. Finished runs are kept."""

import argparse
import logging
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from experiments import translate_and_score
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.launch import Training

SETTINGS = """--criterion fused_probability --label-smoothing 0.1 --optimizer fused_adam --adam-betas (0.9,0.98)
    --lr-scheduler timed --warmup-updates 50 --max-tokens 2048 --num-workers 0 --distributed-world-size 1
    --disable-validation --no-epoch-checkpoints"""
RATES = (1e-3, 2e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="holds multi30k; results go to graft/")
    parser.add_argument("--minutes", type=float, default=4, help="of each fine-tuning")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    data, folder = args.runs / "multi30k/data", args.runs / "graft"
    stock, graft = args.runs / "multi30k/stock/checkpoint_best.pt", folder / "graft.pt"
    folder.mkdir(exist_ok=True)
    subprocess.run(["gtrans", "graft", data, "--path", stock, "--output", graft], check=True, capture_output=True)

    def tuned(rate: float, start: Path) -> Path:
        flags = f"{SETTINGS} --lr {rate} --stop-time-hours {args.minutes / 60}".split()
        training = Training(data, folder / f"{start.stem}-{rate}", [*flags, "--finetune-from-model", str(start)])
        if not training.last_checkpoint.exists():
            training.run()
        return training.last_checkpoint

    def scores(path: Path, split: str, **overrides: str) -> dict[str, float]:
        sources, references = (list(read_lines(data / f"{split}.de-en.{side}.txt")) for side in ("de", "en"))
        return translate_and_score(Translator(data, path, model_overrides=overrides), sources, references)[1]

    def row(name: str, path: Path, **overrides: str) -> list[str]:
        valid, test = (scores(path, split, **overrides) for split in ("valid", "test"))
        return [name, f"{valid['BLEU']:.2f}", f"{test['BLEU']:.2f}", f"{test['seconds']:.1f}"]

    with ThreadPoolExecutor(args.jobs) as pool:
        paths = list(pool.map(lambda case: tuned(*case), product(RATES, (stock, graft))))
    plain, fused = (max(paths[kind::2], key=lambda path: scores(path, "valid")["BLEU"]) for kind in (0, 1))
    rows = [row("stock", stock), row("its graft", graft), *(row(path.parent.name, path) for path in (plain, fused))]
    rows += [row(f"its decoder group {group} alone", fused, decoder_groups=group) for group in "21"]
    print_table(["Model", "Validation BLEU", "Test BLEU", "Seconds for the test set"], rows)


if __name__ == "__main__":
    main()
