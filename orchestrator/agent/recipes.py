"""Recipes: saved prompts with variables."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from orchestrator.config.json_files import convert_value, read_json
from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.protocol.text import replace_surrogates
from orchestrator.workspace.paths import STATE_DIRECTORY_NAME, Workspace, get_user_directory

_PACKAGE = Path(__file__).parents[1]
BUNDLED_DIRECTORIES = (_PACKAGE / "recipes", _PACKAGE.parent / "recipes")  # In a wheel, and in a checkout.
_VARIABLE = r"\{\{\s*([\w-]+)\s*\}\}"


class RecipeMessage(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Recipe(Struct, frozen=True):
    description: str = ""
    system: str = ""
    messages: tuple[RecipeMessage, ...] = ()
    user: str = ""
    prompt: str = ""
    variables: dict[str, str | int | float | bool | None] = {}

    @property
    def initial_prompt(self) -> str:
        """The text that starts a turn. Empty if the recipe has no `user` or `prompt`."""
        return "\n\n".join(filter(None, [self.user, self.prompt]))

    @property
    def required_variables(self) -> list[str]:
        texts = [self.system, *(message.content for message in self.messages), self.user, self.prompt]
        return list(dict.fromkeys(re.findall(_VARIABLE, "\n".join(texts))))

    def substitute_variables(self, assignments: Mapping[str, str]) -> "Recipe":
        values = {name: str(value) for name, value in self.variables.items() if value is not None} | dict(assignments)
        if unknown := next(
            (name for name in assignments if name not in (*self.required_variables, *self.variables)), None
        ):
            raise UsageError(
                f"The recipe has no variable {unknown}.{format_suggestion(unknown, self.required_variables)}"
            )
        if missing := [name for name in self.required_variables if name not in values]:
            raise UsageError(f"The recipe needs a value for {', '.join(missing)}. Give it as {missing[0]}=VALUE.")

        def substitute_text(text: str) -> str:
            return replace_surrogates(re.sub(_VARIABLE, lambda match: values[match[1]], text))

        messages = tuple(RecipeMessage(message.role, substitute_text(message.content)) for message in self.messages)
        return Recipe(
            self.description,
            substitute_text(self.system),
            messages,
            substitute_text(self.user),
            substitute_text(self.prompt),
        )


def find_recipes(workspace: Workspace) -> dict[str, list[Path]]:
    """Return the paths for each recipe name, in order of precedence."""
    directories = [workspace.root / STATE_DIRECTORY_NAME / "recipes", get_user_directory().resolve() / "recipes"]
    paths_by_name: dict[str, list[Path]] = {}
    for directory in dict.fromkeys(
        [*directories, next(filter(Path.is_dir, BUNDLED_DIRECTORIES), BUNDLED_DIRECTORIES[0])]
    ):
        for path in sorted(filter(Path.is_file, directory.glob("*.json"))):
            paths_by_name.setdefault(path.stem, []).append(path)
    return paths_by_name


def load_recipe(path: Path) -> Recipe:
    fields = read_json(path, dict[str, Any])
    for name in fields.keys() - Recipe.__struct_fields__:
        if suggestion := format_suggestion(name, set(Recipe.__struct_fields__) - fields.keys()):
            raise UsageError(f"{path}: unknown field {name}.{suggestion}")
    recipe = convert_value(fields, Recipe, str(path))
    if not (recipe.system or recipe.messages or recipe.initial_prompt):
        raise UsageError(f"{path} has none of system, messages, user and prompt.")
    return recipe


def parse_assignments(arguments: Iterable[str]) -> dict[str, str]:
    pairs = [argument.partition("=") for argument in arguments]
    if invalid := next((name for name, separator, _ in pairs if not separator), None):
        raise UsageError(f"Give a variable as KEY=VALUE, quoting a value that contains spaces, not as {invalid!r}.")
    return {name: value for name, _, value in pairs}
