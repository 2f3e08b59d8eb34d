"""Lossless text decoding. A BOM selects the encoding, the default is UTF-8, and every byte round-trips."""

import codecs
import hashlib
import io
import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TextIO

from orchestrator.protocol.errors import MissingPathError, ToolError, format_suggestion
from orchestrator.protocol.text import escape_control_characters, replace_surrogates
from orchestrator.workspace.paths import Workspace

MEGABYTE = 2**20
MAX_LOADED_BYTES = 50 * MEGABYTE
HEAD_BYTES = 8192
LINE_CUT_MARKER = "[line cut]"
NOT_UTF_8_NOTE = "[Not valid UTF-8: non-ASCII characters may be shown incorrectly.]"

_UTF_8 = ("utf-8", "surrogateescape")
_CODECS = {
    codecs.BOM_UTF8: _UTF_8,
    codecs.BOM_UTF16_LE: ("utf-16-le", "surrogatepass"),
    codecs.BOM_UTF16_BE: ("utf-16-be", "surrogatepass"),
    b"": _UTF_8,
}
# An invalid UTF-8 byte decodes to a surrogate, which servers reject, so it is displayed as Latin-1.
_SURROGATE_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


class TextFile:
    """A decoded file. `text` encodes back to exactly `data`."""

    def __init__(self, data: bytes, name: str) -> None:
        require_text(data, name)
        self.data = data
        self.name = name
        self.bom = _detect_bom(data)
        self.encoding, self._errors = _CODECS[self.bom]
        try:
            self.text = data[len(self.bom) :].decode(self.encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError(f"{name} starts as UTF-16 but ends in the middle of a character.") from None

    @property
    def newline(self) -> str:
        """The line ending that most lines have."""
        return "\r\n" if self.text.count("\r\n") * 2 > self.text.count("\n") else "\n"

    def encode_text(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding, self._errors)

    @cached_property
    def has_unknown_encoding(self) -> bool:
        """Whether the file has no BOM and is not valid UTF-8."""
        return not self.bom and has_undecodable_bytes(self.text)

    def restore_escapes(self, text: str) -> str:
        """Convert a model's `text` to this file's decoded form. The inverse of `to_display_text`."""
        text = replace_surrogates(text)
        if text.isascii() or self.encoding != "utf-8" or not has_undecodable_bytes(self.text):
            return text
        runs = {to_display_text(run): run for run in set(_NON_ASCII.findall(self.text))}
        present = set(map(ord, set(self.text)))
        escapes = {
            letter: code for code, letter in _SURROGATE_TO_LATIN_1.items() if code in present and letter not in present
        }
        if self.bom:  # The file is UTF-8, so only a repeated run stands for undecodable bytes.
            escapes = {}
        return _NON_ASCII.sub(lambda run: runs.get(run[0]) or run[0].translate(escapes), text)

    def require_same_encoding(self, new_text: str) -> None:
        """Raise if `new_text` adds non-ASCII text to a file whose encoding is unknown."""
        if not self.has_unknown_encoding:
            return
        if added := Counter(_NON_ASCII.findall(new_text)) - Counter(_NON_ASCII.findall(self.text)):
            raise ToolError(
                f"{self.name} is not UTF-8 and has no BOM, so adding {to_display_text(next(iter(added)))[:20]!r} "
                "could mix encodings. Nothing was changed. Add only ASCII text, or first "
                "convert the file to UTF-8 with iconv."
            )


def has_undecodable_bytes(text: str) -> bool:
    """Return whether `text` was decoded, with surrogateescape, from bytes that are not valid UTF-8."""
    return not text.isascii() and bool(_ESCAPED_BYTE.search(text))


def get_encoding_note(*texts: str) -> str:
    """Return a warning line to append to output that shows `texts`, or "" if they are all valid UTF-8."""
    return f"\n{NOT_UTF_8_NOTE}" if any(map(has_undecodable_bytes, texts)) else ""


def to_display_text(text: str) -> str:
    """Replace the surrogates in `text`, so that it can be sent to a model or a terminal."""
    return text if text.isascii() else replace_surrogates(text.translate(_SURROGATE_TO_LATIN_1))


def escape_filename(name: str) -> str:
    """Escape newlines and control characters in `name`."""
    return name if name.isprintable() else escape_control_characters(name.replace("\n", "\\n"))


def normalize_filename(name: str) -> str:
    """Map names that look the same to one string, as macOS's decomposed accents and no-break spaces do."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def format_size(size: float) -> str:
    for unit, scale in (("GB", 2**30), ("MB", MEGABYTE), ("KB", 1024)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def resolve_existing_path(workspace: Workspace, path: str) -> Path:
    """Resolve `path`, raising ToolError if it does not exist."""
    resolved = workspace.resolve(path)
    try:
        resolved.stat()
    except (FileNotFoundError, NotADirectoryError):
        can_suggest = resolved.parent.is_dir() and workspace.contains_path(resolved)
        hint = format_suggestion(resolved.name, os.listdir(resolved.parent)[:2000]) if can_suggest else ""
        raise MissingPathError(path, resolved, hint) from None
    return resolved


def resolve_existing_file(workspace: Workspace, path: str) -> Path:
    """Resolve `path` and require a regular file, because opening a pipe or device could block forever."""
    resolved = resolve_existing_path(workspace, path)
    mode = resolved.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path or '.'} is a directory, not a file. Use list_directory to list it.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file.")
    return resolved


def resolve_existing_directory(workspace: Workspace, path: str) -> Path:
    resolved = resolve_existing_path(workspace, path)
    if not resolved.is_dir():
        raise ToolError(f"{path} is not a directory.")
    return resolved


def read_limited_bytes(file: Path, name: str, limit: float = MAX_LOADED_BYTES) -> bytes:
    if (size := file.stat().st_size) > limit:
        raise ToolError(f"{name} is {format_size(size)}, over the limit of {format_size(limit)}.")
    return file.read_bytes()


def read_head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(HEAD_BYTES)


def compute_file_digest(file: Path) -> str:
    """Return the same value as `paths.compute_digest`, without loading the file into memory."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def is_binary(data: bytes) -> bool:
    return "\0" in data[:HEAD_BYTES].decode(_CODECS[_detect_bom(data)][0], "ignore")


def require_text(data: bytes, name: str) -> None:
    if is_binary(data):
        raise ToolError(f"{name} is a binary file, not text. If it is an image, use view_image.")


def open_text_stream(stream: BinaryIO, errors: str = "") -> TextIO:
    """Wrap `stream` as text, skipping any BOM and preserving line endings."""
    bom = _detect_bom(stream.read(3))
    stream.seek(len(bom))
    encoding = _CODECS[bom][0]
    return io.TextIOWrapper(stream, encoding, errors or (_UTF_8[1] if encoding == "utf-8" else "replace"), "\n")


def iterate_lines(stream: TextIO, first: int, width: int) -> Iterator[str]:
    """Yield the first `width` characters of each line, starting at line number `first`, in constant memory."""
    number, partial_line = 1, ""
    while chunk := stream.read(2**16):
        if number + (newline_count := chunk.count("\n")) < first:
            number += newline_count
            continue
        *lines, partial_line = (partial_line[:width] + chunk).split("\n")
        for line in lines[max(first - number, 0) :]:
            yield line[:width].removesuffix("\r")
        number += newline_count
    if partial_line:
        yield partial_line[:width]


def split_lines(text: str) -> list[str]:
    """Split `text`, keeping line endings. Unlike `str.splitlines`, do not split at a form feed or U+2028."""
    return io.StringIO(text, newline="\n").readlines()


def count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def format_numbered_line(number: int, line: str, width: int) -> str:
    return f"{number}\t{to_display_text(line[:width])}{LINE_CUT_MARKER if len(line) > width else ''}"


def _detect_bom(data: bytes) -> bytes:
    return next(bom for bom in _CODECS if data.startswith(bom))
