"""`--format gtrans`: a GTrans checkpoint with only the layers that its chosen groups need."""

from ..loading.models import Loaded
from .formats import Export, Format, check_file
from .probe import read_checkpoint_back


def _write(export: Export, loaded: Loaded) -> None:
    source = export.source
    source.require_gtrans(loaded)
    source.save_file(source.checkpoint(loaded, loaded.model.state_dict()), export.output)


export_groups = Format("gtrans", check_file, _write, read_checkpoint_back, keeps_code=True)
