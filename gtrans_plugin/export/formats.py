"""What the formats of `gtrans export` share. A format's own file says where it may write, writes, and reads back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loading.defaults import stored_defaults
from ..loading.models import Loaded
from ..options import flag_name
from ..store.settings import Decoding, TextRules
from .options import MODEL_FOLDERS, ExportOptions
from .probe import Probe
from .source import Source
from .verifying import Reader, Verifier

STORED_DEFAULTS = [item.name for kind in (Decoding, TextRules) for item in fields(kind)]


@dataclass
class Export:
    """One export. `decoding` and `text` become the defaults of a model folder."""

    source: Source
    output: Path
    options: ExportOptions
    decoding: Decoding
    text: TextRules
    verifier: Verifier = field(init=False)  # once the model is loaded


@dataclass(frozen=True)
class Format:
    """A value of `--format`. Calling it exports a model."""

    name: str
    check: Callable[[Export], None]  # refuses an export before the model is loaded
    write: Callable[[Export, Loaded], None]  # under `source.claim`, which verifies what is staged
    read: Reader
    keeps_code: bool = False  # it is opened with the model's own classes, so also with a plugin's

    def __call__(
        self,
        data: Path,
        path: Path,
        output: Path,
        *,
        decoding: Decoding | None = None,
        text: TextRules | None = None,
        **given: Any,
    ) -> None:
        """Exports the checkpoint `path`, whose vocabulary is in `data`.

        `given` are fields of `ExportOptions`, `Decoding` or `TextRules`. The last two default to the checkpoint's own.
        """
        self._refuse_idle(name for name, value in given.items() if value is not None)
        options = ExportOptions(**{name: value for name, value in given.items() if name not in STORED_DEFAULTS})
        source = Source.of(data, path, options.overwrite)
        own_decoding, own_text = stored_defaults(data, path, given)
        export = Export(source, output, options, decoding or own_decoding, text or own_text)
        self.check(export)
        loaded = source.load(options)
        advice = "" if self.keeps_code else "use --format folder"
        export.verifier = Verifier(Probe(loaded), f"--format {self.name}", self.read, advice)
        if not self.keeps_code:
            export.verifier.require_no_code()
        source.claim = export.verifier.guarding(source.claim)
        with export.verifier.converting():
            self.write(export, loaded)

    def _refuse_idle(self, names: Iterable[str]) -> None:
        used_by = {item.name: item.metadata.get("formats") for item in fields(ExportOptions)}
        for name in names:
            formats = MODEL_FOLDERS if name in STORED_DEFAULTS else used_by.get(name)
            if formats and self.name not in formats:
                raise InputError(f"{flag_name(name)} has no use without --format {' or '.join(formats)}")


def check_file(export: Export) -> None:
    """The check of the formats that write one checkpoint file."""
    export.source.check_file(export.output)
