"""`gtrans train`, step by step: split, plan, prepare, train, choose, export and test."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..analysis.scores import evaluate
from ..corpus.options import PrepareOptions
from ..corpus.prepare import prepare_corpora
from ..corpus.split import SPLITS, write_splits
from ..device import Device
from ..errors import InputError
from ..export.folder import export_folder
from ..files import staging_file
from ..inference.translator import Translator
from ..store.folder import MODEL_NAME
from ..store.settings import Decoding
from ..text.lines import read_lines
from . import backtranslation, recipe
from .choice import Choice, candidates, choose, quietly
from .finetuning import StartingModel
from .flags import has_flag
from .launch import Training
from .planning import (
    CANDIDATES,
    CHOICE_SHARE,
    Schedule,
    Shape,
    Survey,
    choose_schedule,
    choose_shape,
    choose_valid_pairs,
    decoding_seconds,
    hurried,
    rate_for,
)
from .progress import Progress
from .settings import Settings
from .workspace import CONFIG_NAME, SPLIT, Workspace, open_workspace

logger = logging.getLogger(__name__)

MAX_LENGTH = 512  # subwords; the smallest batch holds a pair of them
SAMPLE = "valid-sample"  # the validation pairs that are used
EXAMPLES = 3
# fairseq-train's start and end, outside its own clock: so many times our own imports, and at least so many seconds.
START_FACTOR, LEAST_START_SECONDS = 1.5, 8
# Shares of --minutes.
REVERSE_SHARE = 0.27
BACK_TRANSLATION_SHARE = 0.12
LEAST_TRAINING_SHARE = 0.2

Part = TypeVar("Part", Shape, Schedule)


def train(settings: Settings, output: Path, config: Path | None = None, started: float | None = None) -> dict[str, Any]:
    """Trains `output/model`, or goes on with that, and gives each step's result.

    `config` is the file that the settings came from, and `started` the `time.monotonic()` that `minutes` count from.
    """
    started = time.monotonic() if started is None else started
    start_seconds = max(LEAST_START_SECONDS, START_FACTOR * (time.monotonic() - started))
    settings.check()
    device = Device.find(settings.flags)
    origin = StartingModel(Path(settings.from_model), settings.languages) if settings.from_model else None
    if origin and (fixed := [item.name for item in fields(Shape) if item.name in settings.plan]):
        raise InputError(f"the plan's {fixed[0]} has no use with --from, whose model keeps its size")
    if origin and has_flag(settings.flags, "--arch", "-a"):
        raise InputError("--arch has no use with --from, whose model keeps its own")
    if settings.monolingual and not sum(map(bool, read_lines(Path(settings.monolingual)))):
        raise InputError(f"--monolingual {settings.monolingual} is empty")
    with open_workspace(output, settings, config, started) as workspace, quietly():
        run = Run(settings, workspace, device, origin, start_seconds)
        with run.progress.bar:
            run.complete()
        return workspace.steps


class Run:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        device: Device,
        origin: StartingModel | None,
        start_seconds: float,
    ) -> None:
        self.start_seconds = start_seconds
        self.settings, self.workspace, self.device, self.origin = settings, workspace, device, origin
        self.seconds = settings.minutes and 60 * settings.minutes
        self.progress = Progress(self.seconds, workspace.seconds_spent)
        self.say, self.once, self.steps = self.progress.say, workspace.once, workspace.steps
        self.folder = workspace.folder
        self.engine: dict[str, Any] = {"cpu": not device.is_gpu, "fp16": device.decodes_in_fp16}
        self.data, self.model = self.folder / "data", self.folder / "model"

    def complete(self) -> None:
        if "test" in self.steps:
            if not (self.model / MODEL_NAME).is_file():
                self._export()
            self.say(f"{self.folder} is finished")
        else:
            self.say("\n".join(self.once(SPLIT, self._split)))
            self.once("plan", self._plan)
            self._show_plan()
            self.once("prepare", self._prepare)
            if self.origin:
                self.once("before", self._score_origin)
            if self.settings.monolingual:
                self.once("reverse", self._train_reverse)
                counts = self.once("back-translation", self._back_translate)
                self.say(f"monolingual lines: {backtranslation.describe(counts)}")
            self.once("training", self._train_forward)
            self.once("choice", self._choose)
            self.once("test", self._export_and_test)
        self._show_results()

    # The text and the plan

    def files(self, split: str) -> list[Path]:
        return [self.folder / "text" / f"{split}.{language}" for language in self.settings.languages]

    def text(self, split: str) -> list[list[str]]:
        """The sources and the references."""
        return [list(read_lines(path)) for path in self.files(split)]

    def _split(self) -> list[str]:
        self.progress.show("reading the corpus")
        asked = self.settings
        options = {"valid": asked.valid, "test": asked.test, "columns": asked.columns}
        return write_splits(asked.corpora, asked.languages, self.folder / "text", **options).lines()

    def _plan(self) -> dict[str, float]:
        text, plan = Survey.of(self.files("train")), {}
        share = 1 - CHOICE_SHARE - (REVERSE_SHARE + BACK_TRANSLATION_SHARE) * bool(self.settings.monolingual)
        seconds = self.seconds and share * self.seconds
        if self.origin:
            weights, rate = self.origin.weights, self.origin.rate
        else:
            shape = choose_shape(text, self.device, seconds)
            shape = replace(
                shape, **{name: int(self.settings.plan.get(name, own)) for name, own in vars(shape).items()}
            )
            weights, rate, plan = shape.weights, rate_for(shape.width), asdict(shape)
        tokens = text.tokens
        if self.settings.monolingual:
            tokens += Survey.of([Path(self.settings.monolingual)]).tokens
        schedule = choose_schedule(tokens, weights, rate, self.device, seconds)
        if self.origin:
            schedule = replace(schedule, dropout=max(schedule.dropout, self.origin.settings().get("dropout") or 0))
        else:
            schedule = hurried(schedule, weights, self.device, seconds)
        plan |= asdict(schedule) | {"valid_pairs": choose_valid_pairs(text, weights, self.device, self.seconds)}
        return plan | self.settings.plan

    def planned(self, part: type[Part]) -> Part:
        return part(**{item.name: self.steps["plan"][item.name] for item in fields(part)})

    @cached_property
    def weights(self) -> int:
        return self.origin.weights if self.origin else self.planned(Shape).weights

    def _show_plan(self) -> None:
        schedule, flags = self.planned(Schedule), self.settings.flags
        if self.origin:
            model = f"{self.origin.folder}, with its own vocabulary and settings"
        else:
            shape = self.planned(Shape)
            layers = (
                f"{shape.layers} + {shape.layers} pre-LN layers of {shape.width}/{shape.ffn_width}, "
                "with rotary positions, SwiGLU and normalised queries and keys"
            )
            model = f"{'your --arch' if has_flag(flags, '--arch', '-a') else layers}; {shape.vocab_size:,} subwords"
        end = f"{self.settings.minutes:g} minutes in all" if self.seconds else "until the validation loss stops falling"
        self.say(
            f"model: {model}\n"
            f"training: {self.optimizer} at {schedule.lr:g}, batches of {schedule.max_tokens:,} tokens, "
            f"dropout {schedule.dropout:g}{' with R-Drop' * bool(schedule.rdrop_alpha)}"
            f"{', but for your own flags' * bool(flags)}\n"
            f"time: {end}, on {self.device}"
        )
        if not self.once("config", lambda: self.workspace.write_config(self._config())):
            self.say(f"{self.folder / CONFIG_NAME} is your own, so the plan is not written to it")

    def _config(self) -> str:
        return replace(self.settings, plan=self.steps["plan"]).as_yaml()

    def _sample_validation_pairs(self) -> None:
        for lines, path in zip(self.text("valid"), self.files(SAMPLE), strict=True):
            count = min(len(lines), self.steps["plan"]["valid_pairs"])
            path.write_text("".join(f"{lines[place * len(lines) // count]}\n" for place in range(count)), "utf-8")

    def _prepare(self) -> dict[str, Any]:
        self.progress.show("preparing the data")
        languages = self.settings.languages
        self._sample_validation_pairs()
        reports = prepare_corpora(
            [languages],
            {split: str(self.folder / "text" / (SAMPLE if split == "valid" else split)) for split in SPLITS},
            self.data,
            PrepareOptions(
                vocab_size=self.steps["plan"].get("vocab_size"), max_length=MAX_LENGTH, placeholders=not self.origin
            ),
            kept=dict.fromkeys(languages, self.origin.folder) if self.origin else None,
        )[languages]
        train = reports["train"]
        if train.long_pairs:
            self.say(f"left out {train.long_pairs:,} training pairs of over {MAX_LENGTH} subwords")
        return {
            "pairs": train.pairs,
            "length ratio": train.target_tokens / train.source_tokens,
            "tokens": {split: report.target_tokens for split, report in reports.items()},
            "unused split": backtranslation.unused_split(self.data),
        }

    def _score_origin(self) -> dict[str, Any]:
        assert self.origin is not None
        for language, path in zip(self.settings.languages, self.files("train"), strict=True):
            if missing := self.origin.missing_characters(language, Survey.of([path]).characters):
                shown = " ".join(one if one.isprintable() else f"U+{ord(one):04X}" for one in missing[:50])
                self.say(f"the vocabulary lacks {len(missing):,} characters of the {language} text: {shown}")
        self.progress.show("testing the model before it is tuned")
        scores = self._test(self.origin.folder)[1]
        self.say(f"before: test BLEU {scores['BLEU']:.2f}, chrF {scores['chrF']:.2f}")
        return scores

    # Training

    @property
    def optimizer(self) -> str:
        return self.origin.optimizer if self.origin else "muon"

    def seconds_left(self) -> float:
        return self.seconds - self.workspace.seconds_spent() if self.seconds else math.inf

    def decoding_seconds(self, split: str) -> float:
        return decoding_seconds(self.steps["prepare"]["tokens"][split], self.weights, self.device)

    @property
    def reverse_model(self) -> Path:
        return (self.folder / "reverse/checkpoint_best.pt").absolute()

    def _train_reverse(self) -> dict[str, float]:
        target, source = self.settings.languages
        seconds = self.seconds and REVERSE_SHARE * self.seconds
        schedule = self.planned(Schedule)
        # It sees the real pairs alone, and so more often.
        own = choose_schedule(self.steps["prepare"]["tokens"]["train"], self.weights, schedule.lr, self.device, seconds)
        schedule = replace(schedule, dropout=max(schedule.dropout, own.dropout))
        return self._train("reverse", schedule, seconds, {"source_lang": source, "target_lang": target})

    def _back_translate(self) -> dict[str, int]:
        end = self.workspace.seconds_spent() + BACK_TRANSLATION_SHARE * (self.seconds or math.inf)

        def has_time(translated: int) -> bool:
            self.progress.show(f"back-translated {translated:,} lines")
            return self.workspace.seconds_spent() < end

        self.progress.show("back-translating")
        search: dict[str, Any] = asdict(_decoding(1 / self.steps["prepare"]["length ratio"])) | {
            "beam": 1,
            "batch_size": 256,
        }
        reverse = Translator(
            self.data,
            self.reverse_model,
            **search,
            **self.engine,
        )
        lines = read_lines(Path(str(self.settings.monolingual)))
        held_out = {line for split in SPLITS[1:] for line in self.text(split)[1]}
        stem = self.data / self.steps["prepare"]["unused split"]
        languages = self.settings.languages
        return backtranslation.back_translate(reverse, lines, held_out, stem, languages, MAX_LENGTH, has_time)

    def _train_forward(self) -> dict[str, float]:
        schedule, (source, target) = self.planned(Schedule), self.settings.languages
        others = {"source_lang": source, "target_lang": target} | recipe.watched(schedule, self.folder / "tensorboard")
        if self.origin:
            others["finetune_from_model"] = (self.origin.folder / MODEL_NAME).absolute()
        if self.settings.monolingual:
            made_up = self.steps["back-translation"]["translated"]
            others["upsample_primary"] = backtranslation.real_repeats(self.steps["prepare"]["pairs"], made_up)
            # Its one table of embeddings already knows both languages.
            others["finetune_from_model"] = self.reverse_model
        return self._train("checkpoints", schedule, self.once("training seconds", self._training_seconds), others)

    def _training_seconds(self) -> float | None:
        """What is left, less the last validation, the choice and the test."""
        if not self.seconds:
            return None
        valid = self.decoding_seconds("valid")
        choice = max(min(CHOICE_SHARE * self.seconds, CANDIDATES * valid), valid)
        seconds = self.seconds_left() - self.start_seconds - valid - choice - self.decoding_seconds("test")
        if seconds < LEAST_TRAINING_SHARE * self.seconds:
            logger.warning(
                "--minutes %g is too short for the work around the training, and will be exceeded",
                self.settings.minutes,
            )
        return max(seconds, LEAST_TRAINING_SHARE * self.seconds)

    def _train(
        self, name: str, schedule: Schedule, seconds: float | None, others: Mapping[str, Any]
    ) -> dict[str, float]:
        given = self.settings.flags
        if self.origin:
            model = self.origin.settings()
        else:
            model = recipe.new_model(self.planned(Shape), self.folder.glob("*/checkpoint_last.pt"))
            others = {"share_all_embeddings": True, **others}
        flags = recipe.training_flags(model, self.optimizer, schedule, seconds, others, given)
        training = Training(self.data, self.folder / name, flags, self.device)
        self.workspace.count_as_spent(training.seconds_trained())
        self.say(f"\n{training.shell_line()}\n")
        is_reverse = name == "reverse"
        curves = None if is_reverse else self.folder / "curves.png"
        self.progress.follow(training, "reverse model's" if is_reverse else "training", curves, self.reverse_model)
        if not training.last_checkpoint.is_file():
            raise InputError(f"fairseq-train saved no checkpoint (see {training.log})")
        return {"seconds": round(training.seconds_trained(), 1)}

    # The model

    def decoding(self, lenpen: float) -> Decoding:
        usual = self.origin.description.decoding if self.origin else _decoding(self.steps["prepare"]["length ratio"])
        return replace(usual, lenpen=lenpen)

    def scores(self, translations: list[str], references: list[str]) -> dict[str, Any]:
        results = evaluate({"model": translations}, references, language=self.settings.target_lang, force=True)
        return {name: results["systems"][0][name] for name in ("BLEU", "chrF")} | {"signatures": results["signatures"]}

    def _choose(self) -> dict[str, Any]:
        sources, references = self.text(SAMPLE)
        save_dir = self.folder / "checkpoints"

        def bleu(choice: Choice) -> float:
            self.progress.show(f"trying {choice}")
            options = asdict(self.decoding(choice.lenpen)) | {
                "cpu": not self.device.is_gpu,
                "fp16": self.device.decodes_in_fp16,
            }
            translator = Translator(self.data, save_dir / choice.checkpoint, ema=choice.ema, **options)
            return self.scores(translator.translate(sources), references)["BLEU"]

        best, scores = choose(candidates(save_dir), bleu, lambda: self.seconds_left() - self.decoding_seconds("test"))
        tried = {str(one): score for one, score in scores.items()}
        return {"best": asdict(best), "BLEU": scores[best], "pairs": len(sources), "tried": tried}

    def _export(self) -> None:
        best = Choice(**self.steps["choice"]["best"])
        checkpoint, text = (
            self.folder / "checkpoints" / best.checkpoint,
            self.origin.description.text if self.origin else None,
        )
        export_folder(
            self.data,
            checkpoint,
            self.model,
            ema=best.ema,
            decoding=self.decoding(best.lenpen),
            text=text,
            overwrite=True,
        )

    def _test(self, model: Path) -> tuple[list[str], dict[str, Any]]:
        """Through the folder and its defaults, as its user will translate."""
        sources, references = self.text("test")
        translations = Translator(model, **self.engine).translate(sources)
        return translations, self.scores(translations, references)

    def _export_and_test(self) -> dict[str, Any]:
        self.progress.show("testing")
        self._export()
        translations, scores = self._test(self.model)
        with staging_file(self.folder / "test.txt") as staged:
            staged.write_text("".join(f"{line}\n" for line in translations), "utf-8")
        rows = list(zip(*self.text("test"), translations, strict=True))
        return scores | {"samples": rows[len(rows) // (2 * EXAMPLES) :: math.ceil(len(rows) / EXAMPLES)]}

    def _show_results(self) -> None:
        choice, test = self.steps["choice"], self.steps["test"]
        for source, reference, translation in test["samples"]:
            self.say(f"source:      {source}\ntranslation: {translation}\nreference:   {reference}\n")
        best, tried = Choice(**choice["best"]), len(choice["tried"])
        self.say(f"chose {best}: {choice['BLEU']:.2f} BLEU on {choice['pairs']:,} validation pairs, of {tried} tried")
        for name, signature in test["signatures"].items():
            before = f", from {self.steps['before'][name]:.2f} before" if "before" in self.steps else ""
            self.say(f"test {name} {test[name]:.2f}{before} ({signature})")
        self.say(f"the model is {self.model}")


def _decoding(length_ratio: float) -> Decoding:
    """A limit that grows with the source: long sentences are not cut, and a short one cannot run on for long."""
    return Decoding(max_len_a=round(max(1.5, 1.5 * length_ratio), 1), max_len_b=20)
