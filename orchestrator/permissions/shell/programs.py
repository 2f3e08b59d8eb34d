"""The known read-only programs and their allowed options."""

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.permissions.paths import TooManyFilesError, walk_entries
from orchestrator.permissions.shell.file_queries import run_probe
from orchestrator.permissions.shell.options import NotReadOnlyError, ReadSet, parse_arguments
from orchestrator.workspace.paths import Workspace

Inspector = Callable[[Sequence[str], Path, Workspace], ReadSet]

_PATHLESS_PROGRAMS = {
    "basename": "-a -s=",
    "dirname": "",
    "false": "",
    "id": "-ugGn",
    "nproc": "",
    "pwd": "-LP",
    "seq": "-w -s=",
    "sleep": "",
    "tr": "-cdst",
    "true": "",
    "uname": "-amnprsv",
    "which": "-a",
    "whoami": "",
}
_CONTENT_PROGRAMS = {
    "cat": "-AbeEnstTv --number",
    "cmp": "-bls",
    "comm": "-123",
    "cut": "-s -bcdf= --delimiter= --fields= --characters= --complement",
    "diff": "-abBciqsuwy -U= --brief --unified? --color?",
    "head": "-qv -# -cn= --lines= --bytes=",
    "md5sum": "",
    "nl": "-bnsvw=",
    "od": "-bcdovx -AjNt=",
    "sha1sum": "",
    "sha256sum": "",
    "sort": "-bdfghMnrsuVz -kt= --key= --numeric-sort --reverse --unique",
    "tac": "",
    "tail": "-qv -# -cn= --lines= --bytes=",
    "uniq": "-cdiu --count",
}
_METADATA_PROGRAMS = {
    "du": "-achkmsx -d= --max-depth= --exclude=",
    "file": "-bi --mime --mime-type",
    "ls": "-1aAcCdFghiklmnoprRsStuUvxX --all --almost-all --color? --group-directories-first --sort? --time-style?",
    "readlink": "-ef",
    "realpath": "-e",
    "stat": "-c= --format=",
    "tree": "-adfFhis -ILP= --dirsfirst --gitignore --noreport",
    "wc": "-clLmw",
}
FILTER_PROGRAMS = frozenset({*_CONTENT_PROGRAMS, "wc", "tr", "grep", "egrep", "fgrep", "sed", "jq", "true"})
"""Without a file operand, these programs only transform stdin."""

_GREP_OPTIONS = """-abcEFGhHiIlLnoPqrsvwxz -# -ABCefm= --include= --exclude= --exclude-dir= --color? --colour? --count
    --extended-regexp --files-with-matches --fixed-strings --ignore-case --invert-match --line-buffered --line-number
    --max-count= --only-matching --quiet --recursive --regexp= --word-regexp"""
_RG_FILE_OPTIONS = "-u. -dgtT= --glob= --iglob= --type= --type-not= --hidden --no-ignore --no-ignore-vcs --max-depth="
_RG_OPTIONS = f"""{_RG_FILE_OPTIONS} -acFHiIlnNoPqsSUvwx0 -ABCefmMr= --after-context= --before-context=
    --color= --column --context=
    --count --count-matches --files --files-with-matches --files-without-match --fixed-strings --heading --ignore-case
    --invert-match --json --line-number --max-columns= --max-count= --multiline --no-filename --no-heading
    --no-messages --only-matching --pcre2 --regexp= --smart-case --sort= --stats --vimgrep --word-regexp"""
_FIND_FLAGS = "! ( ) -a -and -depth -empty -executable -false -ls -not -o -or -print -print0 -prune -quit -true -xdev"
_FIND_VALUE_OPTIONS = (
    "-iname -ipath -iregex -maxdepth -mindepth -mmin -mtime -name -path -perm -printf -regex -size -type"
)

# Slashes inside brackets are rejected: sed implementations differ on whether they end the expression.
_SED_TEXT = r"(?:[^/\\\n\[]|\\[^\n]|\[\^?+(?:[^/\\\n\[\]]|\[:[a-z]+:\])+\])*+"
_SED_ADDRESS = rf"(?:[0-9]+|\$|/{_SED_TEXT}/)"
_SED_COMMAND = rf" *(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?)?!? *(?:[pdq=]|s/{_SED_TEXT}/{_SED_TEXT}/[gpiI0-9]*) *"


def inspect_program(program: str, argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet | None:
    """Return the paths read, or None for an unknown `program`. Raise NotReadOnlyError for unrecognized usage."""
    if program in _INSPECTORS:
        return _INSPECTORS[program](argv, cwd, workspace)
    if program in _PATHLESS_PROGRAMS:
        parse_arguments(argv, _PATHLESS_PROGRAMS[program])
        return ReadSet()
    if program in _METADATA_PROGRAMS:
        arguments = parse_arguments(argv, _METADATA_PROGRAMS[program])
        return ReadSet(listed=arguments.operands + arguments.late_values)
    if program not in _CONTENT_PROGRAMS:
        return None
    arguments = parse_arguments(argv, _CONTENT_PROGRAMS[program])
    if program == "uniq" and arguments.operands and argv.index(arguments.operands[0]) < len(argv) - 1:
        raise NotReadOnlyError(argv[-1])  # uniq writes to its second operand.
    if program == "diff" and (directories := [each for each in arguments.operands if os.path.isdir(cwd / each)]):
        raise NotReadOnlyError(directories[0])
    return ReadSet(files=arguments.operands + arguments.late_values)


def _inspect_printf(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    if argv and (argv[0].startswith("-") or "%" in re.sub(r"%[-0-9.]*[sdfx%]", "", argv[0])):
        raise NotReadOnlyError(argv[0])  # -v and %n set variables.
    return ReadSet()


def _inspect_test(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    if len(argv) != 2 or not re.fullmatch("-[defLrswx]", argv[0]):
        raise NotReadOnlyError  # -v evaluates its operand.
    return ReadSet(listed=argv[1:])


def _inspect_date(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    if timestamps := [each for each in parse_arguments(argv, "-uR -I?").operands if not each.startswith("+")]:
        raise NotReadOnlyError(timestamps[0])
    return ReadSet()


def _inspect_find(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    directories = []
    remaining = iter(argv)
    for word in remaining:
        if word in _FIND_VALUE_OPTIONS.split():
            next(remaining, None)
        elif word not in _FIND_FLAGS.split():
            if word.startswith("-"):
                raise NotReadOnlyError(word)
            directories.append(word)
    return ReadSet(listed=directories or ["."])


def _inspect_sed(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    arguments = parse_arguments(argv, "-nEr -e= --quiet --regexp-extended")
    scripts = arguments.get_values("-e")
    for script in scripts or arguments.operands[:1]:
        if not re.fullmatch(rf"{_SED_COMMAND}(?:;{_SED_COMMAND})*+;?", script):
            raise NotReadOnlyError(script)
    if scripts and arguments.late_values:  # Some implementations treat the first operand as the script.
        raise NotReadOnlyError("-e")
    return ReadSet(files=arguments.operands[0 if scripts else 1 :])


def _inspect_jq(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    program, *files = parse_arguments(argv, "-cerRsS --raw-output --compact-output --sort-keys").operands or ["."]
    if unsafe_builtin := re.search(r"\b(?:env|ENV|import|include|modulemeta)\b", program):
        raise NotReadOnlyError(unsafe_builtin[0])
    return ReadSet(files=files)


def _inspect_grep(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    arguments = parse_arguments(argv, _GREP_OPTIONS)
    paths = arguments.operands[0 if arguments.has_option("-e", "-f", "--regexp") else 1 :]
    files = paths + arguments.get_values("-f")
    if not arguments.has_option("-r", "--recursive"):
        return ReadSet(files=files)

    def is_simple_glob(pattern: str) -> bool:
        return not any(character in pattern for character in "[\\")

    exclude_globs = [each for each in arguments.get_values("--exclude-dir") if is_simple_glob(each)]
    include_globs = arguments.get_values("--include")
    if not include_globs or arguments.has_option("--exclude") or not all(map(is_simple_glob, include_globs)):
        include_globs = ["*"]  # Their precedence depends on option order and on the grep implementation.
    directories = [
        directory for path in paths or ["."] if workspace.contains_path(directory := workspace.resolve(cwd / path))
    ]
    try:
        discovered = [
            entry.path
            for directory in directories
            for entry in walk_entries(
                directory, lambda name: not any(fnmatchcase(name, each) for each in exclude_globs)
            )
            if entry.is_file(follow_symlinks=False) and any(fnmatchcase(entry.name, each) for each in include_globs)
        ]
    except TooManyFilesError:
        raise NotReadOnlyError("-r") from None
    return ReadSet(files=files, listed=paths or ["."], discovered=discovered)


def _inspect_rg(argv: Sequence[str], cwd: Path, workspace: Workspace) -> ReadSet:
    arguments = parse_arguments(argv, _RG_OPTIONS)
    if arguments.has_option("--files"):
        return ReadSet(listed=arguments.operands or ["."])
    paths = arguments.operands[0 if arguments.has_option("-e", "-f", "--regexp") else 1 :]
    workspace_paths = [path for path in paths or ["."] if workspace.contains_path(workspace.resolve(cwd / path))]
    # Globs, types and ignore files can all include hidden files, so only rg knows what it would search.
    discovered = (
        run_probe(["rg", "--files", "-0", *arguments.filter_options(_RG_FILE_OPTIONS), "--", *workspace_paths], cwd)
        if workspace_paths
        else ""
    )
    return ReadSet(
        files=paths + arguments.get_values("-f"), listed=paths or ["."], discovered=discovered.split("\0")[:-1]
    )


_INSPECTORS: dict[str, Inspector] = {
    "date": _inspect_date,
    "echo": lambda argv, cwd, workspace: ReadSet(),
    "egrep": _inspect_grep,
    "fgrep": _inspect_grep,
    "find": _inspect_find,
    "grep": _inspect_grep,
    "jq": _inspect_jq,
    "printf": _inspect_printf,
    "rg": _inspect_rg,
    "sed": _inspect_sed,
    "test": _inspect_test,
}
READ_PROGRAMS = frozenset({*_CONTENT_PROGRAMS, *_METADATA_PROGRAMS, *_INSPECTORS} - {"date", "echo", "printf"})
"""The known programs that take paths."""
