"""Find the commands that wrappers such as `sudo` or `bash -c` start, so that deny rules can match them."""

import os
import re
from collections.abc import Iterator, Sequence

from orchestrator.permissions.shell.words import Word

MAX_WRAPPER_WORD_COUNT = 16
"""The maximum number of wrapper arguments before the wrapped command."""

SHELLS = frozenset({"ash", "bash", "dash", "fish", "ksh", "sh", "zsh"})
WRAPPERS = frozenset(
    {"builtin", "busybox", "chroot", "chrt", "command", "coproc", "doas", "env", "exec", "flock", "ionice", "nice"}
    | {"nohup", "parallel", "setsid", "ssh", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "unshare"}
    | {"bunx", "npx", "uvx", "watch", "xargs"}
)
RUNNERS = frozenset({"bundle", "conda", "hatch", "npm", "pdm", "pipenv", "pipx", "pnpm", "poetry", "uv", "yarn"})
_SCRIPT_PROGRAMS = SHELLS | {"alias", "env", "eval", "flock", "parallel", "script", "ssh", "su", "trap", "watch"}
_UNKNOWN = Word("...")


def get_program_name(words: Sequence[Word]) -> str:
    """Return the case-folded base name of the program, without `.exe`."""
    return os.path.basename(words[0].value or "").casefold().removesuffix(".exe")


def iterate_wrapped_commands(words: list[Word]) -> Iterator[list[Word]]:
    """Yield `words` and each command that it may wrap. Wrapper options are not parsed: every suffix is tried."""
    yield words
    program, values = get_program_name(words), [word.value for word in words]
    if program == "find":
        for start, value in enumerate(values[:-1], 1):
            if value in ("-exec", "-execdir", "-ok", "-okdir"):
                inner = words[start : start + MAX_WRAPPER_WORD_COUNT]
                yield from iterate_wrapped_commands([_UNKNOWN if "{}" in word.source else word for word in inner])
    elif program in WRAPPERS or (program in RUNNERS and not {"run", "exec", "dlx"}.isdisjoint(values)):
        has_stdin_arguments = any(
            get_program_name([word]) in ("xargs", "parallel") for word in words[:MAX_WRAPPER_WORD_COUNT]
        )
        yield from ([*tail, _UNKNOWN] if has_stdin_arguments else tail for tail in _iterate_suffixes(words))
        if len(words) > MAX_WRAPPER_WORD_COUNT and all(
            re.match(r"-|\w+=", word.source) for word in words[1:MAX_WRAPPER_WORD_COUNT:2]
        ):
            yield [_UNKNOWN]
    elif program.startswith("python") and values[1:2] == ["-m"] and words[2:]:
        yield words[2:]


def extract_scripts(words: Sequence[Word]) -> list[str] | None:
    """Return the arguments that may run as shell code, or None if such code is not statically known."""
    program = get_program_name(words)
    values = [word.value or "" for word in words[1:]]
    if program in (".", "source") or program in SHELLS:
        has_code = any(not value.startswith(("-", "/dev/")) for value in values) and "-s" not in values
        if not has_code or any(word.value is None for word in words):
            return None
    if program not in _SCRIPT_PROGRAMS:
        return []
    if program in ("eval", "alias", "trap") and any(word.value is None for word in words):
        return None
    if program == "eval":
        return [" ".join(values)]
    code = [value for value in values if program != "env" or not re.match(r"\w+=", value)]
    return [re.sub(r"^(?:-S|[\w-]+=)", "", value) if program in ("alias", "env") else value for value in code]


def list_command_variants(words: Sequence[Word]) -> list[str]:
    """Return texts for deny rules to match, up to the first unknown word: `/bin/git -C x push` gives `git push`."""
    known = [get_program_name(words)]
    for word in words[1:]:
        if word.value is None:
            break
        known.append(word.value)
    starts = [1]
    for start in starts:
        if start < min(len(known), MAX_WRAPPER_WORD_COUNT) and known[start].startswith("-"):
            starts += [after for after in (start + 1, start + 2) if after not in starts]
    return [" ".join([known[0], *known[start:]]) for start in starts]


def _iterate_suffixes(words: list[Word]) -> Iterator[list[Word]]:
    return (words[start:] for start in range(1, min(len(words), MAX_WRAPPER_WORD_COUNT + 1)))
