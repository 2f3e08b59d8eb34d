"""Derive requirements from the paths and hosts in a command's arguments."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from orchestrator.permissions.effects import get_host_requirement
from orchestrator.permissions.paths import PathClassifier
from orchestrator.permissions.requirements import Action, Kind, Requirement
from orchestrator.permissions.shell.options import ReadSet
from orchestrator.permissions.shell.programs import READ_PROGRAMS

DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr")

_COPY_PROGRAMS = ("cp", "install", "ln", "mv")
_WRITE_PROGRAMS: dict[str, Action] = {
    **dict.fromkeys(("chmod", "cp", "install", "ln", "mkdir", "tee", "touch", "truncate"), "write"),
    **dict.fromkeys(("mv", "rm", "rmdir", "shred", "unlink"), "remove"),
}


def get_read_requirements(read_set: ReadSet, cwd: Path, classifier: PathClassifier) -> Iterator[Requirement]:
    """Yield the path requirements of a read-only command."""
    workspace = classifier.workspace
    yield from (classifier.classify_path("read", cwd / path) for path in read_set.files if path not in DEVICES)
    for path in read_set.listed:
        requirement = classifier.classify_path("read", cwd / path)
        yield (
            _waive_requirement(requirement, Kind.SECRET)
            if workspace.contains_path(Path(requirement.names[0]))
            else requirement
        )
    resolve_directory = cache(lambda directory: workspace.resolve(cwd / directory))
    for directory, name in map(os.path.split, read_set.discovered):
        file = resolve_directory(directory) / name
        if classifier.is_protected("read", file) or not workspace.contains_path(file):
            yield classifier.classify_path("read", file)


def get_operand_action(program: str, arguments: list[str]) -> Action:
    is_inplace_edit = program == "sed" and any(re.match(r"-\w*i|--in-place", each) for each in arguments)
    return "write" if is_inplace_edit else _WRITE_PROGRAMS.get(program, "read")


def get_operand_requirements(
    program: str, arguments: list[str], cwd: Path, classifier: PathClassifier, *, is_partial: bool
) -> Iterator[Requirement]:
    """Yield the operand requirements of any other command. Approving it covers only its unprotected files."""
    action = get_operand_action(program, arguments)
    takes_paths = action != "read" or program in READ_PROGRAMS
    if takes_paths and is_partial:
        yield Requirement(Kind.OPAQUE, action, ("",), detail=program)
    hosts = (get_host_requirement(each) for each in arguments if re.match(r"\w+://", each))
    yield from (_waive_requirement(host, Kind.NETWORK) for host in hosts if host)

    names = [each.partition("=")[2] if each.startswith("-") else each for each in arguments]
    if not takes_paths:  # As in `dd if=FILE` and `curl -d @FILE`.
        names += [re.split("[=@]", each)[-1] for each in names]
    paths = [cwd / name for name in names if name and name not in DEVICES]
    if program in _COPY_PROGRAMS:
        target_comes_last = not any(re.match(r"-\w*t|--t", each) for each in arguments)
        requirements = _get_copy_requirements(
            paths,
            classifier,
            is_move=program == "mv",
            targets=paths[-1:] if target_comes_last else paths[:1] + paths[-1:],
        )
    elif action == "remove":
        requirements = [requirement for path in paths for requirement in classifier.classify_tree("remove", path)]
    else:  # Except for _WRITE_PROGRAMS, an argument counts as a path only if it exists.
        requirements = [
            classifier.classify_path(action, path)
            for path in paths
            if program in _WRITE_PROGRAMS or os.path.lexists(path)
        ]
    yield from (
        _waive_requirement(requirement, Kind.EDIT if takes_paths else Kind.OUTSIDE) for requirement in requirements
    )


def _get_copy_requirements(
    paths: list[Path], classifier: PathClassifier, *, is_move: bool, targets: list[Path]
) -> list[Requirement]:
    sources = paths[:-1] if len(targets) == 1 < len(paths) else paths
    destinations = [target / source.name for target in targets if os.path.isdir(target) for source in sources]
    source_requirements = [
        requirement
        for source in sources
        for requirement in classifier.classify_tree("remove" if is_move else "read", source)
    ]
    return source_requirements + [classifier.classify_path("write", path) for path in targets + destinations]


def _waive_requirement(requirement: Requirement, kind: Kind) -> Requirement:
    return replace(requirement, kind=Kind.UNRESTRICTED) if requirement.kind is kind else requirement
