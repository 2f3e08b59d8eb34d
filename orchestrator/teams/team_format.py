"""Read and validate a team: a directory with `team.json` and one Python file for each node, or a JSON bundle."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.config.json_files import convert_value, decode_json, read_json
from orchestrator.config.sources import read_text
from orchestrator.protocol.errors import OrchestratorError, UnsupportedVersionError, UsageError, describe_error
from orchestrator.protocol.json_errors import describe_json_error
from orchestrator.protocol.messages import Json
from orchestrator.teams.graph import Team
from orchestrator.teams.identity import derive_id, derive_version_1_id, to_slug
from orchestrator.workspace.sensitive import is_secret

VERSION = 2
MAX_BUNDLE_BYTES = 50 * 2**20


class _Identity(msgspec.Struct):
    """The fields of `team.json` that identify a team. Version 1 has neither."""

    team_id: str = ""
    name: str = ""
    """The directory's name when the file was written."""


def read_team_id(directory: Path) -> str:
    """Return the id of the team in `directory`. A copy of a sibling directory gets an id of its own."""
    identity = read_json(directory / "team.json", _Identity)
    if not identity.team_id:
        return derive_version_1_id(directory.name)
    if (original := directory.parent / to_slug(identity.name)) != directory:
        with suppress(OrchestratorError, OSError):
            if read_json(original / "team.json", _Identity) == identity:
                return derive_id(identity.team_id, directory.name)
    return identity.team_id


def read_manifest(directory: Path) -> Json:
    stored = read_json(manifest_path := directory / "team.json", Json)
    if stored.get("version", VERSION) not in (1, VERSION):
        raise UnsupportedVersionError(manifest_path)
    return stored


def read_directory(directory: Path, allowed_root: Path) -> Team:
    stored, manifest_path = read_manifest(directory), directory / "team.json"
    resolved_root = allowed_root.resolve()
    nodes = [
        entry | {"code": read_code(directory / entry["file"], resolved_root)}
        for entry in parse_node_entries(stored, manifest_path)
    ]
    fields = stored | {"team_id": read_team_id(directory), "name": directory.name, "nodes": nodes}
    return _convert_team(fields, str(manifest_path))


def read_bundle(path: Path) -> Team:
    try:
        with path.open("rb") as file:
            return decode_bundle(file.read(MAX_BUNDLE_BYTES + 1), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {describe_error(error)}.") from None


def decode_bundle(data: bytes, source: str) -> Team:
    if len(data) > MAX_BUNDLE_BYTES:
        raise UsageError(f"{source} is over the limit of {MAX_BUNDLE_BYTES // 2**20} MB.")
    try:
        return _convert_team(decode_json(data, source), source)
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {describe_json_error(error)}.") from None


def parse_node_entries(stored: Json, manifest_path: Path) -> list[Json]:
    entries = convert_value(stored.get("nodes", []), list[Json], f"{manifest_path}: nodes")
    for entry in entries:
        if not re.fullmatch(r"[^/\\\0]+\.py", str(entry.get("file"))):
            raise UsageError(
                f"{manifest_path}: the node {entry.get('name')} needs a `file`, "
                "the name of a .py file in the same directory."
            )
    return entries


def read_code(path: Path, resolved_root: Path) -> str:
    """Read a node's file, which must resolve to a path in `resolved_root`."""
    if not (target := path.resolve()).is_relative_to(resolved_root) or is_secret(target):
        raise UsageError(f"{path} links to a secret file, or out of the workspace.")
    return read_text(path).replace("\r\n", "\n")


def _convert_team(fields: Json, source: str) -> Team:
    team = convert_value(fields, Team, source)
    try:
        msgspec.json.encode(team)
        team.check_structure()
    except UnicodeError:
        raise UsageError(f"{source}: a name or some code is not valid UTF-8.") from None
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
    return team
