"""Opens a recording, and gives its bytes or its lines as often as needed, even from a pipe."""

import io
import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from agent.model.errors import AgentError
from agent.model.text import printable

MAX_LINE_CHARS = 100_000
_BLOCK_CHARS = 1 << 15
_SAMPLE_BYTES = 1 << 18
# The encodings that are guessed. Only one is an old code page, since a table is nearly all digits
# and has too little text to tell such code pages apart.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SAVE_AS_CSV = "save it as CSV, and replay that"
_BINARY = {
    b"PK\x03\x04": f"a spreadsheet (.xlsx, .ods) or a zip archive; {_SAVE_AS_CSV}",
    b"\xd0\xcf\x11\xe0": f"an Excel workbook (.xls); {_SAVE_AS_CSV}",
    b"SQLite format 3": f"a database; export a table, {_SAVE_AS_CSV}",
    b"PAR1\x15": f"a Parquet file; {_SAVE_AS_CSV}",
    b"%PDF-": "a PDF; export the readings as CSV, and replay that",
    b"\x1f\x8b": "compressed; unpack it, or run: zcat FILE | stare-agent replay -",
}
"""The first bytes of files that are not text, each with what the user is told about it."""

Progress = Callable[[str, float], None]
"""A callback that is given a label such as "Reading", and the share of that work that is done."""


class RecordingFile:
    """An open recording. Making one raises AgentError if it is empty or in a binary format."""

    def __init__(self, path: Path, file: BinaryIO, identity: os.stat_result) -> None:
        self.name = "stdin" if path == Path("-") else str(path)
        self.identity = identity
        """The `stat` of the file that the user named, to check that no output overwrites it."""
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        head = self.rewound().read(64)
        for magic, what in _BINARY.items():
            if head.startswith(magic):
                raise self.error(f"this is {what}")
        start = head.lstrip(b"\xef\xbb\xbf \t\r\n")
        if not start:
            raise self.error("the file is empty")
        self.is_capture = path.suffix.lower() in (".jsonl", ".ndjson") or start.startswith(b'{"')

    def error(self, text: str, line: int | None = None) -> AgentError:
        """Make an error whose message starts with the file's name and the line."""
        return AgentError(printable(f"{self.name}{f', line {line}' if line else ''}: {text}"))

    def no_such_device(self, device: str, found: list[str]) -> AgentError:
        """Make the error for a recording that has the devices `found`, and not `device`."""
        others = ", ".join(map(repr, found[:10])) + " and more" * (len(found) > 10)
        return self.error(
            f"there is no reading of {device!r}" + f", only of {others}" * bool(found)
        )

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def share_read(self) -> float:
        return self._file.tell() / self._size

    def guess_encoding(self) -> str:
        """Guess from the first block that is not all ASCII: the file may not fit in memory."""
        blocks = iter(partial(self.rewound().read, _SAMPLE_BYTES), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b"") or self.rewound().read(_SAMPLE_BYTES)
        while len(sample) > _SAMPLE_BYTES / 2 and sample[-1] >= 0x80:
            sample = sample[:-4]  # end on a whole character
        # charset_normalizer ranks its matches by how plausible their text looks. UTF-8 with
        # multi-byte characters wins regardless, since bytes are hardly ever valid UTF-8 by chance.
        match = max(
            from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1),
            key=lambda match: match.encoding == "utf_8" and match.multi_byte_usage > 0,
            default=None,
        )
        if match is None:
            raise self.error(
                "this is not text in UTF-8, UTF-16 or Windows-1252;"
                " save it as CSV in UTF-8, or name its encoding with --encoding"
            )
        return match.encoding

    def lines(self, encoding: str) -> Iterator[str]:
        """The lines from the file's start.

        All such iterators share the file's position, so only the latest may be used.
        """
        return chain.from_iterable(self._blocks(encoding))

    def _blocks(self, encoding: str) -> Iterator[list[str]]:
        """Yield lists of whole lines. Cleaning a block at a time is quicker than line by line."""
        text = io.TextIOWrapper(self.rewound(), encoding, errors="backslashreplace")
        done = 0
        try:
            while block := text.read(_BLOCK_CHARS):
                block += text.readline(MAX_LINE_CHARS)
                if len(block) - block.rfind("\n", 0, -1) > MAX_LINE_CHARS:
                    line = done + block.count("\n", 0, -1) + 1
                    raise self.error(f"the line has over {MAX_LINE_CHARS:,} characters", line)
                # A power cut leaves NULs in a log, and joined files have a BOM for each part.
                lines = io.StringIO(block.replace("\0", "").replace("\ufeff", "")).readlines()
                done += len(lines)
                yield lines
        except UnicodeError as error:
            raise self.error(f"this is not {encoding} ({error}); change --encoding") from None
        finally:
            if not text.closed:
                text.detach()  # otherwise the wrapper would close the file


@contextmanager
def open_recording(path: Path) -> Iterator[RecordingFile]:
    """Open a file, or standard input for `-`. A pipe is first copied to a temporary file."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if path == Path("-") else stack.enter_context(path.open("rb"))
        identity = os.fstat(file.fileno())
        if not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        try:
            yield RecordingFile(path, file, identity)
        except sqlite3.OperationalError as error:  # rows are sorted in temporary databases
            raise AgentError(
                f"a temporary file cannot be written ({error});"
                " set TMPDIR to a folder with more room"
            ) from None
