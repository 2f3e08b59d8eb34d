"""Parse a program's arguments against an allowlist of read-only options."""

import re
from collections.abc import Sequence

from msgspec import Struct


class NotReadOnlyError(Exception):
    """A normally read-only program cannot be verified as read-only, because of `argument` if that is set."""

    def __init__(self, argument: str = "") -> None:
        self.argument = argument


class ReadSet(Struct, frozen=True):
    """The paths that a read-only command accesses."""

    files: Sequence[str] = ()
    """Paths whose content may be printed."""
    listed: Sequence[str] = ()
    """Paths of which only metadata, such as name and size, may be printed."""
    discovered: Sequence[str] = ()
    """Files found by recursive traversal, possibly many, whose content may be printed."""


class Option(Struct, frozen=True):
    name: str
    value: str | None
    argv: tuple[str, ...]
    """The arguments that reproduce this option on a command line."""


class ParsedArguments(Struct, frozen=True):
    options: list[Option]
    operands: list[str]
    late_values: list[str]
    """Values of options that follow an operand. Programs that stop at the first operand treat these as files."""

    def has_option(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def get_values(self, *names: str) -> list[str]:
        return [option.value or "" for option in self.options if option.name in names]

    def filter_options(self, option_spec: str) -> list[str]:
        """Return the command-line arguments of the options that are in `option_spec`."""
        return [
            word for option in self.options if option.name in _parse_option_spec(option_spec) for word in option.argv
        ]


def parse_arguments(argv: Sequence[str], option_spec: str) -> ParsedArguments:
    """Parse `argv` against an `option_spec` such as "-abc -n= -# --all --lines= --color?".

    An option with `=` needs a value, one with `?` may have a value attached, and `-#` admits a count such as -5.
    Any other option, or an abbreviation, raises NotReadOnly.
    """
    value_modes, parsed, remaining = _parse_option_spec(option_spec), ParsedArguments([], [], []), iter(argv)

    def add_option(name: str, attached: str | None) -> None:
        if name not in value_modes or (attached is not None and not value_modes[name]):
            raise NotReadOnlyError(name)
        if value_modes[name] == "=":
            value = next(remaining, "") if attached is None else attached
            parsed.options.append(Option(name, value, (name, value)))
            parsed.late_values.extend([value] if parsed.operands and attached is None else [])
        else:
            separator = "=" if name.startswith("--") else ""
            parsed.options.append(Option(name, attached, (name if attached is None else name + separator + attached,)))

    for word in remaining:
        if word == "--":
            parsed.operands.extend(remaining)
        elif word == "-" or not word.startswith("-"):
            parsed.operands.append(word)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            add_option(name, value if equals else None)
        elif "-#" in value_modes and re.fullmatch("-[0-9]+", word):
            parsed.options.append(Option("-#", word[1:], (word,)))
        else:
            for end, letter in enumerate(word[1:], 2):
                takes_value = value_modes.get(f"-{letter}")
                add_option(f"-{letter}", (word[end:] or None) if takes_value else None)
                if takes_value:
                    break
    return parsed


def _parse_option_spec(option_spec: str) -> dict[str, str]:
    value_modes: dict[str, str] = {}
    for entry in option_spec.split():
        name = entry.rstrip("=?")
        names = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
        value_modes |= dict.fromkeys(names, entry[len(name) :])
    return value_modes
