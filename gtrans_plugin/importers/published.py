"""The files of a published model, in a folder or on the Hugging Face hub. None of its code is run."""

import json
import pickle
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml  # type: ignore[import-untyped, unused-ignore]
from torch import Tensor

from ..errors import InputError, require

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # each may be in shards, which an index lists
NO_LICENCE = "not stated"


def import_transformers(purpose: str) -> Any:
    transformers = require("transformers", "pretrained", purpose)
    transformers.logging.set_verbosity_error()  # it would list the heads that are left out
    return transformers


class Published:
    """`transformers` reads the settings and the tokeniser. The weights are mapped, and no model is built."""

    def __init__(self, name: str) -> None:
        self.name, self.transformers = name, import_transformers("gtrans import")
        self.settings: dict[str, Any] = self.transformers.PretrainedConfig.get_config_dict(name)[0]

    @cached_property
    def config(self) -> Any:
        return self.transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        return self.transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)

    def file(self, name: str) -> Path | None:
        found = self.transformers.utils.cached_file(self.name, name, _raise_exceptions_for_missing_entries=False)
        return Path(found) if found else None

    def json(self, name: str) -> dict[str, Any]:
        """Gives a file's contents, or nothing if the model has no such file."""
        return json.loads(path.read_bytes()) if (path := self.file(name)) else {}

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        for name in WEIGHT_FILES:
            shards = [name] if self.file(name) else self.json(f"{name}.index.json").get("weight_map", {}).values()
            if shards:
                return {key: value for shard in sorted(set(shards)) for key, value in self._read(shard).items()}
        raise InputError(f"{self.name} has no weights: neither {' nor '.join(WEIGHT_FILES)}")

    def weight(self, *names: str) -> Tensor:
        """Gives the first of these weights that the model has, in fp32."""
        for name in filter(self.weights.__contains__, names):
            if not self.weights[name].is_floating_point():
                raise InputError(f"{self.name} has quantised weights; import the model that they were made from")
            return self.weights[name].float()
        raise InputError(f"{self.name} has no weight {names[0]}")

    def require(self, **allowed: tuple[Any, ...]) -> None:
        """Refuses a model whose config has other values. The first is the one that a config may leave out."""
        for setting, values in allowed.items():
            if (value := getattr(self.config, setting, values[0])) not in values:
                raise InputError(f"{self.name} has {setting}={value}, which is not supported")

    def publication(self) -> dict[str, str]:
        """Gives its name, its licence and, from the hub, its commit. A local folder is named without its path."""
        found = {"name": self.name, "licence": self._licence()}
        if Path(self.name).is_dir():
            return found | {"name": Path(self.name).resolve().name}
        return found | {"revision": path.parent.name} if (path := self.file("config.json")) else found

    def _licence(self) -> str:
        """A model card starts with YAML between two rules."""
        card = path.read_text("utf-8-sig", "replace") if (path := self.file("README.md")) else ""
        with suppress(yaml.YAMLError, AttributeError):
            about = yaml.safe_load(card.removeprefix("---").partition("\n---")[0]) if card.startswith("---") else {}
            licence = about.get("license_name") or about.get("license") or NO_LICENCE
            return ", ".join(map(str, licence)) if isinstance(licence, list) else str(licence)
        return NO_LICENCE

    def _read(self, name: str) -> dict[str, Tensor]:
        if Path(name).name != name or (path := self.file(name)) is None:
            raise InputError(f"{self.name} lacks {name}, which holds some of its weights")
        if name.endswith(".safetensors"):
            return require("safetensors.torch", "pretrained", "gtrans import").load_file(path)
        try:
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError:
            raise InputError(
                f"{self.name}: {name} holds more than weights, and could run code, so it is refused"
            ) from None
