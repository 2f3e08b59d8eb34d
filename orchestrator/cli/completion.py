"""`orchestrator completion SHELL`: generate a static script from the parsers, so that Tab starts no process."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Iterator
from shlex import quote

from orchestrator.cli import COMMANDS, load_command

_BASH = """\
_orchestrator() {{
    local command=- words= current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
    case $COMP_CWORD:${{COMP_WORDS[1]}} in 1:*) ;; {commands}) command=${{COMP_WORDS[1]}} ;; esac
    case $command:$previous:$current in
        {cases}
    esac
    COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _orchestrator orchestrator"""

_ZSH = """\
#compdef orchestrator
_orchestrator() {{
    case $CURRENT:$words[2] in
        2:[^-]*|2:) local -a commands=({commands}); _describe command commands; _files -/ ;;
        {cases}
    esac
}}
if [[ $funcstack[1] == _orchestrator ]]; then _orchestrator; else compdef _orchestrator orchestrator; fi"""

_FISH = """\
function __orchestrator_is
    set -l words (commandline -opc) ''
    contains -- $words[2] {commands}; or set words[2] agent
    test $words[2] = $argv[1]
end
{cases}"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=SCRIPT_BUILDERS, help="the shell to print it for")


def run(arguments: Namespace) -> int:
    print(SCRIPT_BUILDERS[arguments.shell]())
    return 0


def list_visible_arguments(command: str | None) -> list[Action]:
    """Return the options and positional arguments listed in the help of `command`."""
    module, parser = load_command(command)
    for action in parser._actions:
        if action.dest == "action":  # The command validates `action` itself, to suggest the closest match.
            action.choices = module.ACTIONS
    return [action for action in parser._actions if action.help != SUPPRESS]


def _format_choices(action: Action) -> str:
    return " ".join(action.choices or ())


def _build_bash_script() -> str:
    cases = [case for command in (None, *COMMANDS) for case in _generate_bash_cases(command)]
    return _BASH.format(commands="|".join(f"*:{name}" for name in COMMANDS), cases="\n        ".join(cases))


def _generate_bash_cases(command: str | None) -> Iterator[str]:
    actions, name = list_visible_arguments(command), command or "-"
    yield f"{name}:*:-*) words={quote(' '.join(flag for each in actions for flag in each.option_strings))} ;;"
    for action in filter(_format_choices, actions):
        yield f"{name}:{(action.option_strings or [name])[-1]}:*) words={quote(_format_choices(action))} ;;"
    if not command:
        yield f"-:*) ((COMP_CWORD > 1)) || words={quote(' '.join(COMMANDS))} ;;"


def _build_zsh_script() -> str:
    def format_arguments(command: str | None) -> str:
        return "_arguments " + " ".join(
            quote(spec) for each in list_visible_arguments(command) for spec in _build_zsh_specs(each)
        )

    cases = [f"*:{name}) shift words; ((CURRENT--)); {format_arguments(name)} ;;" for name in COMMANDS]
    commands = " ".join(quote(f"{name}:{summary}") for name, summary in COMMANDS.items())
    return _ZSH.format(commands=commands, cases="\n        ".join([*cases, f"*) {format_arguments(None)} ;;"]))


def _build_zsh_specs(action: Action) -> list[str]:
    value = f":{action.dest}:" + (f"({choices})" if (choices := _format_choices(action)) else "_files")
    if not action.option_strings:
        return [f"*{value}" if action.nargs in ("*", "+") else value]
    summary = (action.help or "").replace("]", r"\]")
    return [f"*{flag}[{summary}]{'' if action.nargs == 0 else value}" for flag in action.option_strings]


def _build_fish_script() -> str:
    first = "-n 'test (count (commandline -opc)) = 1'"
    rules = [f"{first} -a {name} -d {quote(summary)}" for name, summary in COMMANDS.items()]
    rules += [rule for command in (None, *COMMANDS) for rule in _generate_fish_rules(command)]
    return _FISH.format(commands=" ".join(COMMANDS), cases="\n".join(f"complete orchestrator {rule}" for rule in rules))


def _generate_fish_rules(command: str | None) -> Iterator[str]:
    condition = f"__orchestrator_is {command or 'agent'}"
    for action in list_visible_arguments(command):
        values = (
            f" -x -a {quote(choices)}" if (choices := _format_choices(action)) else "" if action.nargs == 0 else " -r"
        )
        flags = " ".join(f"-{'l' if flag[1] == '-' else 's'} {flag.lstrip('-')}" for flag in action.option_strings)
        if flags:
            yield f"-n '{condition}' {flags} -d {quote(action.help or '')}{values}"
        elif choices:
            yield f"-n '{condition}; and test (count (commandline -opc)) = 2' -f -a {quote(choices)}"


SCRIPT_BUILDERS = {"bash": _build_bash_script, "zsh": _build_zsh_script, "fish": _build_fish_script}
