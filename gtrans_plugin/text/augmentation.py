"""The options of `--task augmented_translation`, which are keys of `gtrans train`'s plan too."""

from dataclasses import dataclass, fields

from ..errors import InputError
from ..options import RATE, SWITCH, Options, flag, flag_name

TASK = "augmented_translation"


@dataclass
class Augmentation(Options):
    """How training pairs change from epoch to epoch. By default they do not."""

    subword_sampling: float = flag(0.0, RATE, "split subwords at random, so that a sentence has this share more")
    sample_source_only: bool = flag(False, SWITCH, "leave the target out of the subword sampling")
    both_directions: float = flag(0.0, RATE, "the first share of the run, in which half of the batches are reversed")
    capitals_share: float = flag(0.0, RATE, "the share of the pairs that are put in capitals")
    typo_share: float = flag(0.0, RATE, "the share of the pairs that get typing errors in the source")
    unpunctuated_share: float = flag(0.0, RATE, "the share of the pairs that lose their end punctuation")
    copy_share: float = flag(0.0, RATE, "the share of the pairs that get a random number, name or code on both sides")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_source_only and not self.subword_sampling:
            raise InputError("--sample-source-only has no use without --subword-sampling")
        if sum(self.shares.values()) > 1:
            raise InputError(f"{', '.join(map(flag_name, self.shares))} must not add up to more than 1")

    @property
    def shares(self) -> dict[str, float]:
        """Gives the shares of those variations of the text that are on. A pair gets at most one of them."""
        return {name: value for name, value in self.methods.items() if name.endswith("_share")}

    @property
    def methods(self) -> dict[str, float]:
        """Gives the options that are on."""
        return {item.name: value for item in fields(Augmentation) if (value := getattr(self, item.name))}
