"""The model that an export is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import InputError
from ..files import Claim, check_outputs, staging_file
from ..loading.models import Loaded, load_model
from ..models import GTransModel
from ..store.checkpoint import origin_of, read_checkpoint, save_checkpoint_as
from .options import SourceOptions
from .portable import portable_checkpoint


@dataclass
class Source:
    """A checkpoint, the folder that has its vocabulary, and what its export may replace."""

    data: Path
    path: Path
    claim: Claim

    @classmethod
    def of(cls, data: Path, path: Path, overwrite: bool) -> "Source":
        return cls(data, path, Claim(origin_of([read_checkpoint(path)]), overwrite))

    def load(self, options: SourceOptions) -> Loaded:
        overrides = options.groups() | ({"use_ema": True} if options.ema else {})
        loaded = load_model(self.data, [self.path], overrides, languages=None)
        if options.groups():
            self.require_gtrans(loaded)
        return loaded

    def require_gtrans(self, loaded: Loaded) -> None:
        if not isinstance(loaded.model, GTransModel):
            raise InputError(f"{self.path} is not a GTrans model, so it has no groups")

    def checkpoint(self, loaded: Loaded, weights: Mapping[str, Tensor]) -> dict[str, Any]:
        """These weights with the loaded model's settings, and with nothing about who trained it."""
        state = read_checkpoint(self.path) | {"task_state": loaded.task.state_dict()}
        return portable_checkpoint(state, loaded.config, weights, self.claim.origin)

    def check_file(self, output: Path) -> None:
        check_outputs({"--output": output}, [self.data, self.path], self.claim)

    def save_file(self, state: Mapping[str, Any], output: Path) -> None:
        with staging_file(output, self.claim) as staged:
            save_checkpoint_as(state, staged)
