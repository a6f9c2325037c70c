"""Claims the `--output` folder of `gtrans train`: goes on with the run that is there, or starts a new one."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from ..corpus.formats import corpus_files
from ..errors import InputError
from ..files import inside_run
from ..files.owners import RUN_ENTRIES, RUN_RECORD
from ..files.rules import check_run_folder
from ..store.folder import DESCRIPTION_NAME, MODEL_NAME
from .given import flag_values
from .layout import Layout
from .published import folder_of
from .record import Record, Request, read_record
from .settings import Settings

OTHER_OUTPUT = "choose another --output"


@contextmanager
def open_workspace(folder: Path, settings: Settings, config: Path | None, overwrite: bool) -> Iterator[Record]:
    """Yields the record of the run to carry out there, and locks the folder meanwhile."""
    request = _request(settings)  # first, so that a mistyped name leaves no folder behind
    check_run_folder("--output", folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot use --output {folder}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another gtrans train is running in {folder}") from None
        except OSError:
            pass  # some network disks cannot lock a folder
        with inside_run(folder):
            if (folder / RUN_RECORD).exists():
                yield _resume_or_replace(folder, settings, request, overwrite)
            else:
                yield _start(folder, request, config)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot use {error.filename or folder}: {error.strerror or error}") from None
    finally:
        os.close(lock)


def record_to_go_on(folder: Path, settings: Settings, config: Path | None, overwrite: bool) -> Record:
    """Returns the record that `open_workspace` would yield, and refuses what that would, but changes nothing."""
    request = _request(settings)
    check_run_folder("--output", folder)
    if not (folder / RUN_RECORD).exists():
        _require_no_run_files(folder, config)
        return Record(request)
    return _old_or_new(folder, read_record(folder), settings, request, overwrite)


def digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is read more than once, so it must be a file" if path.exists() else f"no file {path}")
    found = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            found.update(block)
    return found.hexdigest()


def _start(folder: Path, request: Request, config: Path | None) -> Record:
    _require_no_run_files(folder, config)
    record = Record(request)
    record.write(folder)
    return record


def _require_no_run_files(folder: Path, config: Path | None) -> None:
    """Whatever is in a folder that holds no run is the user's, so even --overwrite does not take it."""
    for path in (folder / name for name in RUN_ENTRIES):
        if os.path.lexists(path) and not (config and path.exists() and path.samefile(config)):
            raise InputError(f"--output {folder} already holds {path.name}; choose another folder")


def _resume_or_replace(folder: Path, settings: Settings, request: Request, overwrite: bool) -> Record:
    old = read_record(folder)
    if (record := _old_or_new(folder, old, settings, request, overwrite)) is not old:
        _clear(Layout(folder, old.request.languages), old)
        record.write(folder)
    return record


def _old_or_new(folder: Path, old: Record, settings: Settings, request: Request, overwrite: bool) -> Record:
    """Gives up a run only under --overwrite, or if it has nothing to lose: it failed, or saved no checkpoint."""
    layout = Layout(folder, old.request.languages)
    difference = _difference(old, request, settings)
    has_ended = bool(old.tested or old.failure)
    has_work = layout.has_checkpoints()
    has_model = layout.model.is_dir() and any(layout.model.iterdir())
    # Without checkpoints, the steps before the training are kept only if they are known to be free of leaks.
    can_go_on = has_work or (old.leaks is not None and old.trained is None)

    if not difference and has_ended and not overwrite:
        return old
    if not difference and not has_ended and can_go_on:
        old.may_replace_model |= overwrite
        if has_model and not (old.may_replace_model or old.chosen):
            raise InputError(f"{layout.model} is not this run's model; add --overwrite to replace it, or move it away")
        return old

    _require_no_input(layout, settings)  # first, since --overwrite would not help
    may_replace = overwrite or (old.may_replace_model and not difference)
    if not may_replace:
        if old.tested:
            raise InputError(f"{folder} holds a finished run with {difference}; {OTHER_OUTPUT}, or add --overwrite")
        if (has_work or (difference and layout.teacher_translations.exists())) and not old.failure:
            raise InputError(
                f"{folder} holds an unfinished run with {difference}; repeat its command, {OTHER_OUTPUT}, or add "
                "--overwrite"
            )
        if has_model:
            raise InputError(f"{layout.model} holds an earlier run's model; {OTHER_OUTPUT}, or add --overwrite")
    return Record(request, may_replace_model=may_replace, config=old.config)


def _require_no_input(layout: Layout, settings: Settings) -> None:
    replaced = {path.resolve() for path in (*layout.working_files(), layout.model / MODEL_NAME)}
    for path in _inputs(settings):
        if path.resolve() in replaced:
            raise InputError(f"{path} is an input, and belongs to the run that would be replaced; {OTHER_OUTPUT}")


def _clear(layout: Layout, old: Record) -> None:
    """Deletes a run's working files. Its record is emptied first, so that a kill leaves no step without its files."""
    Record(old.request, config=old.config).write(layout.root)
    for path in list(layout.working_files()):
        path.unlink(missing_ok=True)


def _inputs(settings: Settings) -> Iterator[Path]:
    for corpus in filter(None, [*settings.corpora, settings.valid, settings.test, settings.retain]):
        yield from corpus_files(corpus, settings.languages)
    yield from (folder_of(folder) / MODEL_NAME for folder in (settings.from_model, settings.teacher) if folder)
    yield from (Path(text) for text in (settings.monolingual, settings.source_text) if text)


def _request(settings: Settings) -> Request:
    def digests(*corpora: str | None) -> list[str]:
        return [digest(path) for corpus in corpora if corpus for path in corpus_files(corpus, settings.languages)]

    return Request(
        languages=list(settings.languages),
        corpora=digests(*settings.corpora),
        valid=digests(settings.valid),
        test=digests(settings.test),
        columns=settings.columns,
        trust_corpus=settings.trust_corpus,
        minutes=settings.minutes,
        from_model=digest(folder_of(settings.from_model) / MODEL_NAME) if settings.from_model else None,
        monolingual=digest(Path(settings.monolingual)) if settings.monolingual else None,
        flags=list(settings.flags),
        # A folder's description has the checksums of its other files.
        teacher=digest(Path(settings.teacher, DESCRIPTION_NAME)) if settings.teacher else None,
        source_text=digest(Path(settings.source_text)) if settings.source_text else None,
        like=settings.like,
        retain=digests(settings.retain) or None,
    )


def _difference(old: Record, request: Request, settings: Settings) -> str | None:
    """Names the first way in which the command differs from the one that started the run."""
    for item in fields(Request):
        if getattr(old.request, item.name) != getattr(request, item.name):
            return item.metadata["label"]
    planned = old.plan.values() if old.plan else {}
    overruled = flag_values(settings.flags)
    heeded = (name for name in settings.plan if name not in overruled)
    changed = (name for name in heeded if name in planned and planned[name] != settings.plan[name])
    return next((f"another {name} in its plan" for name in changed), None)
