"""Store teams on disk: a directory with `team.json` and one Python file for each node, or one JSON bundle."""

import os
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from orchestrator.config.json_files import convert_value, decode_json, read_json
from orchestrator.protocol.errors import OrchestratorError, UsageError, format_suggestion
from orchestrator.protocol.messages import Json
from orchestrator.teams.graph import Team, generate_id
from orchestrator.teams.identity import derive_bundle_id, derive_id, to_slug
from orchestrator.teams.team_format import (
    VERSION,
    parse_node_entries,
    read_bundle,
    read_code,
    read_directory,
    read_manifest,
    read_team_id,
)
from orchestrator.workspace.paths import STATE_DIRECTORY_NAME, Workspace
from orchestrator.workspace.text import TextFile
from orchestrator.workspace.writes import write_atomically

EXAMPLES = Path(__file__).with_name("examples")


def parse_inputs(text: str, source: str) -> Json:
    try:
        inputs: Json = decode_json(text, source, partial(msgspec.json.decode, type=Json))
    except msgspec.DecodeError as error:
        raise UsageError(f"""{source} must be a JSON object, such as '{{"n": 1}}': {error}.""") from None
    return inputs


def to_bundle(team: Team) -> bytes:
    bundle = {"exported_at": datetime.now(UTC).isoformat(timespec="seconds"), **msgspec.to_builtins(team)}
    del bundle["team_id"], bundle["bundle_id"]
    return msgspec.json.format(msgspec.json.encode(bundle)) + b"\n"


class TeamStore:
    """Code that is replaced or removed is first backed up to `attic/`, because undo does not cover teams."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.root = workspace.root / STATE_DIRECTORY_NAME / "teams"
        self.backup_directory = workspace.state_directory / "attic"

    def list_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("*/team.json"))

    def find_latest_name(self) -> str | None:
        """Return the name of the team whose `team.json` was changed last."""
        return max(self.list_names(), key=lambda name: (self.root / name / "team.json").stat().st_mtime, default=None)

    def get_directory(self, name: str) -> Path:
        return self.root / to_slug(name)

    def require_directory(self, name: str) -> Path:
        """Return the directory of the workspace's team `name`, to move it."""
        if to_slug(name) not in (names := self.list_names()):
            raise UsageError(f"There is no team {name} in this workspace.{format_suggestion(name, names)}")
        _reject_symlink(directory := self.get_directory(name))
        return directory

    def require_unused_name(self, name: str) -> str:
        """Return `name` as a slug."""
        if not name.strip():
            raise UsageError("A team's name must not be empty.")
        if os.path.lexists(self.get_directory(name)):
            raise UsageError(f"There is already a team {to_slug(name)}. Give another name.")
        return to_slug(name)

    def generate_name(self) -> str:
        return next(name for number in count(1) if not self.get_directory(name := f"team-{number}").exists())

    def read_id(self, name: str) -> str | None:
        """Return the id of the team `name`, or None if its `team.json` is missing or invalid."""
        with suppress(OrchestratorError, OSError):
            return read_team_id(self.get_directory(name))
        return None

    def find_name(self, team_id: str, last_name: str = "") -> str | None:
        """Return the current name of the team with `team_id`. `last_name` is checked first."""
        if last_name and self.read_id(last_name) == team_id:
            return to_slug(last_name)
        return next((name for name in self.list_names() if self.read_id(name) == team_id), None)

    def get_names_by_id(self) -> dict[str | None, str]:
        return {self.read_id(name): name for name in self.list_names()}

    def resolve_reference(self, reference: str) -> Path:
        """Resolve `reference`: a name to a workspace team, else an example; a path to a bundle or team directory."""
        path, name = Path(os.path.expanduser(reference)), to_slug(reference)
        name_matches = [each for each in (self.root / name, EXAMPLES / name) if _is_team_path(each)]
        path_matches = [path.absolute()] if _is_team_path(path) else []
        is_path = path.name != reference or path.suffix == ".json"
        if found := path_matches + name_matches if is_path else name_matches + path_matches:
            return found[0]
        raise UsageError(
            f"There is no team or file {reference}.{format_suggestion(reference, self.list_names() + list_examples())}"
        )

    def resolve_run_reference(self, reference: str) -> Path:
        """Resolve `reference`, but reject a team from a cloned repository that shadows an example's name."""
        path = self.resolve_reference(reference)
        if (
            to_slug(reference) in list_examples()
            and path == self.get_directory(reference)
            and not self._get_marker_path(path.name).exists()
        ):
            raise UsageError(
                f"This project came with its own team {path.name}, which is not the example. "
                f"Read its code, then name it as {self._workspace.format_path(path)}."
            )
        return path

    def read(self, path: Path) -> Team:
        if not path.is_dir():
            team = read_bundle(path)
        else:
            team = read_directory(path, self._workspace.root if path.is_relative_to(self._workspace.root) else path)
        return team if self._is_workspace_team(path) else replace(team, id=derive_bundle_id(team), bundle_id="")

    def find_team(self, reference: str) -> Team:
        return self.read(self.resolve_reference(reference))

    def reload_team(self, team: Team, source: Path | None) -> Team | None:
        """Return the current version of a run's `team`, or None if it is no longer in the workspace or at `source`."""
        if not source or self._is_workspace_team(source):
            name = self.find_name(team.id, team.name)
            current = self.load_team(name) if name else None
        else:
            current = self.read(source) if _is_team_path(source) else None
            current = current if current and current.name == team.name else None
        return current if current and current.nodes_by_id.keys() & team.nodes_by_id.keys() else None

    def load_team(self, name: str) -> Team:
        return read_directory(self.get_directory(name), self._workspace.root)

    def create_empty_team(self, team_id: str) -> str:
        """Store a team with no nodes under a generated name, and return that name."""
        self.save_team(team := Team(id=team_id, name=self.generate_name(), nodes=[]))
        return team.name

    def import_if_missing(self, reference: str) -> str:
        """Return the name of the workspace's team `reference`. An example or a bundle is imported first."""
        name = to_slug(reference)
        return name if name in self.list_names() else self.add_team(self.find_team(reference)).name

    def add_team(self, team: Team, name: str | None = None) -> Team:
        """Store a copy of `team` with new ids, without running its code."""
        name = self.require_unused_name(to_slug(name or team.name))
        ids: dict[Any, Any] = {None: None} | {node.id: generate_id() for node in team.nodes}
        copy = Team(
            id=generate_id(),
            bundle_id=derive_bundle_id(team) if team.nodes else "",
            name=name,
            input_node_id=ids[team.input_node_id],
            output_node_id=ids[team.output_node_id],
            nodes=[replace(node, id=ids[node.id]) for node in team.nodes],
            edges=[
                replace(e, id=generate_id(), from_node_id=ids[e.from_node_id], to_node_id=ids[e.to_node_id])
                for e in team.edges
            ],
        )
        self.save_team(copy)
        return copy

    def save_team(self, team: Team) -> None:
        """Write the node files that changed, then `team.json`."""
        team.check_structure()
        directory = self.get_directory(team.name)
        manifest_path = directory / "team.json"
        old_filenames = (
            {entry["file"] for entry in parse_node_entries(read_json(manifest_path, Json), manifest_path)}
            if manifest_path.exists()
            else set()
        )
        stored: Json = {"version": VERSION} | msgspec.to_builtins(team)
        convert_value(stored, Team, f"The team {team.name}")  # A field that is out of range could not be loaded again.
        used_filenames: set[str] = set()
        for entry in stored["nodes"]:
            name = f"{to_slug(entry['name'])}.py"
            has_conflict = name.lower() in used_filenames or (name not in old_filenames and (directory / name).exists())
            entry["file"] = f"{name[:-3]}-{to_slug(entry['id'])}.py" if has_conflict else name
            used_filenames.add(entry["file"].lower())
            self._write_code(directory / entry["file"], entry.pop("code"))
        self._write_manifest(directory, stored)
        for name in old_filenames - {entry["file"] for entry in stored["nodes"]}:
            if name.lower() not in used_filenames and (directory / name).is_file():
                self._back_up_file(directory / name)
                (directory / name).unlink()

    def rename_team(self, old: str, new: str) -> str:
        """Rename the team `old`, and return its new name as a slug."""
        directory = self.require_directory(old)
        if new.strip() and to_slug(new) == directory.name:
            return directory.name
        self.store_ids_of_copies(directory)
        return self.move_team(directory, new)

    def store_ids_of_copies(self, original: Path) -> None:
        """Store the derived id of each copy of `original`, which would otherwise inherit its id when it is moved."""
        team_id = self.read_id(original.name) or ""
        for name in self.list_names():
            if self.read_id(name) == derive_id(team_id, name):
                self._store_identity(self.get_directory(name), name)

    def move_team(self, source: Path, name: str) -> str:
        """Move the team directory `source` into the workspace as `name`, keeping its id. Return the slug."""
        name = self.require_unused_name(name)
        _reject_symlink(self.get_directory(name))
        if name != source.name:  # An id that is derived from the old name must be stored first.
            self._store_identity(source.resolve(), name)
        self.root.mkdir(parents=True, exist_ok=True)
        shutil.move(source, self.get_directory(name))
        return name

    def _is_workspace_team(self, path: Path) -> bool:
        return path.parent.resolve() == self.root.resolve() and not path.is_file()

    def _store_identity(self, directory: Path, name: str) -> None:
        identity = {"version": VERSION, "team_id": read_team_id(directory), "name": name}
        self._write_manifest(directory, read_manifest(directory) | identity)

    def _write_manifest(self, directory: Path, stored: Json) -> None:
        self._write_file(directory / "team.json", msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
        if stored["name"] in list_examples():
            write_atomically(self._get_marker_path(stored["name"]), b"", private=True)

    def _get_marker_path(self, name: str) -> Path:
        """Return the path of the marker file that exists if the team was created or edited locally."""
        return self._workspace.state_directory / "own-teams" / name

    def _write_code(self, path: Path, code: str) -> None:
        if not path.is_file():
            self._write_file(path, code.encode())
        elif read_code(path, self._workspace.root) != code:
            self._back_up_file(path)
            old = TextFile(path.read_bytes(), path.name)
            self._write_file(path, old.encode_text(code.replace("\n", old.newline)))

    def _write_file(self, path: Path, data: bytes) -> None:
        _reject_symlink(path)
        write_atomically(path, data)

    def _back_up_file(self, path: Path) -> None:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{generate_id()[:4]}-{path.name}"
        write_atomically(self.backup_directory / path.parent.name / name, path.read_bytes(), private=True)


def list_examples() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/team.json"))


def _is_team_path(path: Path) -> bool:
    return os.path.isfile(path) or os.path.isfile(path / "team.json")  # Unlike Path.is_file, these accept any name.


def _reject_symlink(path: Path) -> None:
    if path.resolve() != path:
        raise UsageError(f"{path} is not written, because its path contains a symlink.")
