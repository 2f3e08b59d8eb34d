"""Derive the requirements of a command line from its simple commands and the paths that they access."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.permissions.paths import PathClassifier
from orchestrator.permissions.requirements import Action, Kind, Requirement
from orchestrator.permissions.rules import RUN, format_exact_rule
from orchestrator.permissions.shell.git import can_change_git, inspect_git
from orchestrator.permissions.shell.operands import DEVICES, get_operand_requirements, get_read_requirements
from orchestrator.permissions.shell.options import NotReadOnlyError, ReadSet
from orchestrator.permissions.shell.programs import FILTER_PROGRAMS, inspect_program
from orchestrator.permissions.shell.suggestions import suggest_rule
from orchestrator.permissions.shell.syntax import Command, Redirect, Script, parse_script
from orchestrator.permissions.shell.words import Word
from orchestrator.permissions.shell.wrappers import (
    extract_scripts,
    get_program_name,
    iterate_wrapped_commands,
    list_command_variants,
)
from orchestrator.protocol.effects import Run
from orchestrator.workspace import platform

MAX_CWD_COUNT = 8
MAX_NESTED_SCRIPT_COUNT = 100

_SAFE_ASSIGNMENT = re.compile(
    r"(?:CI|COLUMNS|FORCE_COLOR|LANG|LC_ALL|NO_COLOR|NODE_ENV|PYTHONDONTWRITEBYTECODE|PYTHONHASHSEED|PYTHONUNBUFFERED"
    r"|RUST_BACKTRACE|RUST_LOG|TZ)=[\w.-]*"
)
_OPAQUE_REQUIREMENTS = [Requirement(Kind.OPAQUE, action, ("",)) for action in ("run", "read", "remove")]


def get_command_requirements(run: Run, classifier: PathClassifier, *, deep_scan: bool) -> list[Requirement]:
    """Return the requirements of `run`. `deep_scan` adds wrapped and opaque commands, for deny rules and `auto`."""
    cwd = classifier.workspace.resolve(run.cwd)
    command_line = run.command.strip() or ":"
    if not classifier.workspace.contains_path(cwd):  # Approval in the workspace does not apply to other directories.
        command_line = f"cd {shlex.quote(str(cwd))} && {command_line}"
    is_bash = Path(platform.get_shell_command()[0]).stem.lower() == "bash"
    script = parse_script(run.command)
    analyzer = _CommandAnalyzer(classifier, cwd, deep_scan)
    requirements = list(dict.fromkeys(analyzer.analyze_script(script)))
    exact_rule = format_exact_rule(RUN, command_line)
    if not (script.is_fully_analyzed and analyzer.is_fully_analyzed and is_bash):
        unanalyzed = Requirement(Kind.COMMAND, "run", detail="it cannot be fully analyzed")
        return [
            replace(requirement, rule=exact_rule, command=command_line) for requirement in (unanalyzed, *requirements)
        ]
    if not any(
        requirement.action == "run" and requirement.kind not in (Kind.UNRESTRICTED, Kind.OPAQUE)
        for requirement in requirements
    ):
        requirements.append(Requirement(Kind.READ_ONLY_COMMAND, "run", analyzer.last_filter_names))
    if analyzer.redirects_output:  # Not read-only: a write could also invalidate the analysis of later commands.
        requirements = [
            replace(requirement, kind=Kind.COMMAND) if requirement.kind is Kind.READ_ONLY_COMMAND else requirement
            for requirement in requirements
        ]
    return [
        replace(requirement, rule=requirement.rule or exact_rule, command=command_line) for requirement in requirements
    ]


class _CommandAnalyzer:
    def __init__(self, classifier: PathClassifier, cwd: Path, deep_scan: bool) -> None:
        self.is_fully_analyzed = True
        self.redirects_output = False
        self.last_filter_names: tuple[str, ...] = ()
        """The names of the last exempt filter command, used if no other command yields a `run` requirement."""
        self._classifier = classifier
        self._workspace = classifier.workspace
        self._deep_scan = deep_scan
        self._possible_cwds = [cwd]  # Every working directory that the shell may have at this point.
        self._nested_script_count = 0

    def analyze_script(self, script: Script) -> Iterator[Requirement]:
        if not script.is_complete:
            yield from _OPAQUE_REQUIREMENTS
        for step in script.steps:
            if isinstance(step, Redirect):
                yield from self._analyze_redirect(step)
            elif step.words:
                yield from self._analyze_command(step)

    def _analyze_redirect(self, redirect: Redirect) -> Iterator[Requirement]:
        action: Action = "write" if redirect.is_write else "read"
        if redirect.target.value in DEVICES:
            return
        self.redirects_output |= redirect.is_write
        if redirect.target.value is None:
            yield Requirement(Kind.OPAQUE, action, ("",))
        for cwd in self._possible_cwds:
            yield from (
                self._classifier.classify_path(action, cwd / path)
                for path in self._expand_words([redirect.target], cwd)
            )

    def _analyze_command(self, command: Command) -> Iterator[Requirement]:
        if self._deep_scan:
            yield from self._analyze_nested_commands(command.words)
        assignments = [word for word in command.assignments if not _SAFE_ASSIGNMENT.fullmatch(word.source)]
        words = [word.text for word in (*assignments, *command.words)]
        names = (" ".join(words), " ".join(word.source for word in (*assignments, *command.words)))
        if command.words[0].value == "cd" and not assignments:
            yield from self._analyze_cd(command)
            return
        if get_program_name(command.words) in ("cd", "pushd", "popd") or command.words[0].glob:
            self.is_fully_analyzed = False
        for cwd in self._possible_cwds:
            yield from self._analyze_invocation(command.words, cwd, words, names, is_plain=not assignments)

    def _analyze_invocation(
        self, argv: list[Word], cwd: Path, words: list[str], names: tuple[str, ...], *, is_plain: bool
    ) -> Iterator[Requirement]:
        program, arguments = argv[0].value or "", self._expand_words(argv[1:], cwd)
        read_set, unsafe_argument = None, ""
        try:
            if is_plain and all(word.value is not None for word in argv):
                read_set = self._inspect_program(program, arguments, cwd)
        except NotReadOnlyError as error:
            unsafe_argument = error.argument or names[0]
        if read_set is None:
            rule = format_exact_rule(RUN, names[0]) if unsafe_argument else suggest_rule(words, read_only=False)
            changes_git = get_program_name(argv) == "git" and can_change_git([word.value or "" for word in argv[1:]])
            yield Requirement(
                Kind.GIT if changes_git else Kind.COMMAND, "run", names, rule=rule, unsafe_argument=unsafe_argument
            )
            yield from self._analyze_operands(argv, cwd)
            if not self._workspace.contains_path(cwd):
                yield self._classifier.classify_path("write", cwd)
            return
        if program in FILTER_PROGRAMS and not (read_set.files or read_set.listed):
            self.last_filter_names = names
        else:
            yield Requirement(Kind.READ_ONLY_COMMAND, "run", names, rule=suggest_rule(words, read_only=True))
        matches = self._expand_words([word for word in argv if word.glob], cwd)  # Even echo prints these names.
        yield from get_read_requirements(
            replace(read_set, listed=[".", *read_set.listed, *matches]), cwd, self._classifier
        )

    def _inspect_program(self, program: str, arguments: list[str], cwd: Path) -> ReadSet | None:
        if self._workspace.contains_path(self._workspace.resolve(shutil.which(program) or os.sep)):
            return None  # A workspace executable, as in a virtualenv, can be edited to do anything.
        if program == "git":
            return inspect_git(arguments, cwd, self._workspace)
        return inspect_program(program, arguments, cwd, self._workspace)

    def _analyze_operands(self, argv: list[Word], cwd: Path) -> Iterator[Requirement]:
        is_partial = any(word.value is None for word in argv)
        return get_operand_requirements(
            get_program_name(argv), self._expand_words(argv[1:], cwd), cwd, self._classifier, is_partial=is_partial
        )

    def _analyze_cd(self, command: Command) -> Iterator[Requirement]:
        target = command.words[-1].value or ""
        if len(command.words) != 2 or command.words[1].glob or target[:1] in "-" or os.environ.get("CDPATH"):
            self.is_fully_analyzed = False
            yield from _OPAQUE_REQUIREMENTS[1:]
            return
        destinations = [self._workspace.resolve(cwd / target) for cwd in self._possible_cwds]
        # After a symlink, the shell's logical ".." differs from the physical parent.
        self.is_fully_analyzed &= destinations == [Path(os.path.normpath(cwd / target)) for cwd in self._possible_cwds]
        is_certain = command.is_leading_cd and all(
            os.path.isdir(each) and os.access(each, os.X_OK) for each in destinations
        )
        directories = list(dict.fromkeys(destinations if is_certain else self._possible_cwds + destinations))
        self.is_fully_analyzed &= len(directories) <= MAX_CWD_COUNT
        self._possible_cwds = directories[:MAX_CWD_COUNT]
        yield from (self._classifier.classify_path("read", directory) for directory in destinations)

    def _analyze_nested_commands(self, argv: list[Word]) -> Iterator[Requirement]:
        """Yield the requirements of wrapped commands and nested scripts. Only deny rules act on them."""
        for words in iterate_wrapped_commands(argv):
            if words[0].value is None or words[0].glob:
                yield from _OPAQUE_REQUIREMENTS
                continue
            texts = (" ".join(word.source for word in words), *list_command_variants(words))
            yield Requirement(Kind.UNRESTRICTED, "run", aliases=texts)
            if any(word.value is None for word in words):
                yield Requirement(Kind.OPAQUE, "run", tuple(f"{text} " for text in texts[1:]))
            inner = [
                requirement
                for cwd in self._possible_cwds
                if words is not argv
                for requirement in self._analyze_operands(words, cwd)
            ]
            scripts = extract_scripts(words)
            self._nested_script_count += len(scripts or ())
            if scripts is None or (scripts and self._nested_script_count > MAX_NESTED_SCRIPT_COUNT):
                yield from _OPAQUE_REQUIREMENTS
            else:
                saved_state = self.is_fully_analyzed, self.redirects_output, self._possible_cwds
                inner += [requirement for text in scripts for requirement in self.analyze_script(parse_script(text))]
                self.is_fully_analyzed, self.redirects_output, self._possible_cwds = saved_state
            yield from (
                requirement if requirement.kind is Kind.OPAQUE else replace(requirement, kind=Kind.UNRESTRICTED)
                for requirement in inner
            )

    def _expand_words(self, words: list[Word], cwd: Path) -> list[str]:
        expansions = [word.expand_glob(cwd) for word in words]
        self.is_fully_analyzed &= None not in expansions
        return [value for values in expansions for value in values or ()]
