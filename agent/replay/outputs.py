"""Output files that take the place of earlier ones only once all of them are complete."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO


def check_writable(path: Path) -> None:
    """Raise now the OSError that `write_together` would raise after a long replay."""
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_together(outputs: dict[Path, Callable[[TextIO], object]]) -> None:
    with ExitStack() as stack:
        drafts: dict[Path, Path] = {}
        for path, write in outputs.items():
            draft = path
            if not _is_stream(path):
                target = path.resolve()
                folder = tempfile.TemporaryDirectory(prefix=".replay-", dir=target.parent)
                draft = drafts[target] = Path(stack.enter_context(folder), target.name)
            with draft.open("w", encoding="utf-8") as file:
                write(file)
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a named pipe, which must be written to and never replaced."""
    return path.exists() and (not path.is_file() or path.absolute().parent.match("/dev"))
