"""Locate and read instruction, skill and command files, which reach the model without passing the gate."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.errors import UsageError
from orchestrator.workspace.paths import Workspace, find_repository_root
from orchestrator.workspace.secret_links import SecretLinks
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.text import has_undecodable_bytes, open_text_stream, to_display_text

MAX_DIRECTORY_DEPTH = 5
MAX_DIRECTORY_COUNT = 2000


class MarkdownFile(Struct, frozen=True):
    path: Path
    is_confined: bool = True
    """Whether the file must resolve inside the repository. False only for the user's own files."""


class MarkdownReader:
    def __init__(
        self, workspace: Workspace, is_hidden: Callable[[Path], bool], warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self.workspace, self._is_hidden, self._warn = workspace, is_hidden, warn
        self.warnings: list[str] = []
        self._home = Path.home().resolve()
        root = find_repository_root(workspace.root)
        # A repository of dotfiles must not make the whole home directory readable.
        self.root = root if root and not self._home.is_relative_to(root) else workspace.root
        """The top of the repository, or the workspace if there is none."""

    def emit_warning(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self._warn(text)

    def list_project_directories(self) -> list[Path]:
        """Return the workspace, then its parents up to `root`."""
        directories = (self.workspace.root, *self.workspace.root.parents)
        return [directory for directory in directories if directory.is_relative_to(self.root)]

    def find_files(self, locations: tuple[str, ...], marker: str = "") -> Iterator[tuple[MarkdownFile, Path]]:
        """Yield each Markdown file under `locations` and its relative path: the project's first, then the user's.

        With `marker`, yield only files of that name, and do not search below one.
        """
        visited: set[str] = set()
        for base in dict.fromkeys([*self.list_project_directories(), self._home]):
            for top in (base / location for location in locations):
                for path in self._walk_directory(top, marker, visited):
                    yield MarkdownFile(path, is_confined=base != self._home), path.relative_to(top)

    def read_file(self, file: MarkdownFile, max_chars: int) -> str:
        """Return up to `max_chars` of text with LF line endings. Raises UsageError if it is unreadable or protected."""
        self._require_access(file)
        name = self.workspace.format_path(file.path)
        try:
            with file.path.open("rb") as stream:
                text = open_text_stream(stream).read(max_chars + 1)
        except OSError as error:
            raise UsageError(f"{error.strerror}.") from None
        if "\0" in text:
            raise UsageError("it is binary, or its encoding is not supported. Save it as UTF-8.")
        if has_undecodable_bytes(text):
            self.emit_warning(f"{name} is not valid UTF-8, so non-ASCII characters may be misread. Save it as UTF-8.")
        if len(text) > max_chars:
            self.emit_warning(f"Only the first {max_chars:,} characters of {name} are used.")
        return redact_credentials(re.sub(r"\r\n?", "\n", to_display_text(text[:max_chars])).strip(), ())

    def describe_failure(self, file: MarkdownFile, error: UsageError) -> str:
        return f"Cannot use {self.workspace.format_path(file.path)}: {error}"

    def _require_access(self, file: MarkdownFile) -> None:
        target = self.workspace.resolve(file.path)
        if file.is_confined and not target.is_relative_to(self.root):
            raise UsageError("it resolves to a path outside the repository.")
        is_git_data = file.is_confined and ".git" in map(str.casefold, target.parts[len(self.root.parts) :])
        if is_git_data or any(map(self._is_protected, {Path(os.path.normpath(file.path)), target})):
            raise UsageError("it is secret or denied.")
        if not os.path.isfile(file.path):  # Opening a pipe would block.
            raise UsageError("it does not exist, or is not a regular file.")

    def _is_protected(self, path: Path) -> bool:
        if is_restricted(path, self._is_hidden):
            return True
        # `is_hidden` knows only the secret symlinks inside the workspace.
        return self.root != self.workspace.root and self._repository_links.is_target(path)

    @cached_property
    def _repository_links(self) -> SecretLinks:
        return SecretLinks(self.root)

    def _walk_directory(self, top: Path, marker: str, visited: set[str]) -> Iterator[Path]:
        # Symlinks are followed, since skill installers link one directory into each agent's location.
        for parent, directories, names in os.walk(top, followlinks=True):
            is_repeated = (real_path := os.path.realpath(parent)) in visited
            visited.add(real_path)
            if len(visited) > MAX_DIRECTORY_COUNT:
                self.emit_warning(f"Stopped searching {top} at the limit of {MAX_DIRECTORY_COUNT:,} directories.")
                return
            matches = [
                name
                for name in sorted(names)
                if (name.lower() == marker.lower() if marker else name.lower().endswith(".md") and name[0] != ".")
            ]
            is_at_max_depth = parent.count(os.sep) - str(top).count(os.sep) == MAX_DIRECTORY_DEPTH
            is_leaf = is_repeated or is_at_max_depth or (marker and matches and parent != str(top))
            directories[:] = [] if is_leaf else sorted(set(directories) - {".git", "node_modules"})
            if not is_repeated:
                yield from (Path(parent, name) for name in matches)
