"""The options of the commands that write models. They need no torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..options import COUNT, PATH, SWITCH, Options, flag, text
from ..store.folder import PathLike

MODEL_FOLDERS = ("folder", "onnx")
WITH_GROUPS = (*MODEL_FOLDERS, "gtrans")


@dataclass
class WritingOptions(Options):
    """The options of every command that writes a model."""

    overwrite: bool = flag(False, SWITCH, "replace a model at --output that was made from other weights")


@dataclass
class SourceOptions(WritingOptions):
    """The options of every command that reads one checkpoint to write a model."""

    ema: bool = flag(False, SWITCH, "take the moving average that --store-ema saved")

    def groups(self) -> dict[str, Any]:
        """The choice of a GTrans model's groups, as overrides of its settings."""
        return {}


@dataclass
class ExportOptions(SourceOptions):
    """The options of `gtrans export`. One that declares `formats` is refused with any other."""

    encoder_groups: int | None = flag(None, COUNT, "keep only GTrans's lowest N encoder groups", formats=WITH_GROUPS)
    decoder_groups: str | None = flag(
        None, text("GROUPS"), "predict from these decoder groups only, like 1,2", formats=WITH_GROUPS
    )
    bpe_codes: PathLike | None = flag(
        None, PATH, "subword-nmt's codes, for data from fairseq-preprocess", formats=MODEL_FOLDERS
    )
    fast: bool = flag(
        False, SWITCH, "for onnx: a shortlist, an earlier stop, the logit mix and int8", formats=("onnx",)
    )
    shortlist: PathLike | None = flag(
        None, PATH, "the data folder to learn the shortlist from (default: the model's)", formats=("onnx",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shortlist and not self.fast:
            raise InputError("--shortlist has no use without --fast")

    def groups(self) -> dict[str, Any]:
        return {name: value for name in ("encoder_groups", "decoder_groups") if (value := getattr(self, name))}


@dataclass
class GraftOptions(SourceOptions):
    """The options of `gtrans graft`."""

    encoder_group_layers: int | None = flag(None, COUNT, "layers in each encoder group (default: half of them)")
    decoder_group_layers: int | None = flag(None, COUNT, "layers in each decoder group (default: half of them)")
    fade_in: int = flag(200, COUNT, "updates until the lower groups count (default: 200)")
