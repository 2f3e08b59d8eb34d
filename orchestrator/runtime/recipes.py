"""Apply a recipe to a session."""

from collections.abc import Iterable

from orchestrator.agent.recipes import find_recipes, load_recipe, parse_assignments
from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.protocol.messages import AssistantMessage, UserMessage
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.sessions.entries import SystemPromptAppended
from orchestrator.sessions.session import Session


def apply_recipe(
    scope: WorkspaceScope, session: Session, name: str, assignments: Iterable[str], *, must_start: bool = False
) -> str:
    """Add the recipe's instructions and messages to `session`, and return its initial prompt, if any."""
    recipes = find_recipes(scope.workspace)
    if not (paths := recipes.get(name.removesuffix(".json"))):
        suggestion = format_suggestion(name, recipes) or f" The recipes are: {', '.join(sorted(recipes))}."
        raise UsageError(f"There is no recipe {name}.{suggestion}")
    recipe = load_recipe(paths[0]).substitute_variables(parse_assignments(assignments))
    if must_start and not recipe.initial_prompt:
        raise UsageError(f"The recipe {name} has no prompt of its own. Add one with -p.")
    if len(paths) > 1:
        scope.warn(f"Using {scope.workspace.format_path(paths[0])}, which hides {paths[1]}.")

    for role, text in [("system", recipe.system), *((message.role, message.content) for message in recipe.messages)]:
        if not text.strip():
            continue
        if role == "assistant":
            session.add_entry(AssistantMessage(text))
        elif role == "user" or session.messages:  # The system prompt must not change once messages exist.
            session.add_entry(UserMessage(text, note=role == "system"))
        else:
            session.add_entry(SystemPromptAppended(text))
    return recipe.initial_prompt
