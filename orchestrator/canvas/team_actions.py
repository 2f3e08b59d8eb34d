"""Form handlers for the Teams dialog."""

from starlette.datastructures import FormData

from orchestrator.canvas.actions import Action, get_field, get_uploads
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.protocol.errors import UsageError
from orchestrator.teams.graph import Team
from orchestrator.teams.team_format import decode_bundle


async def open_team(state: CanvasState, view: View, form: FormData) -> str:
    state.require_idle()
    await state.open_team(state.controller.teams.teams.import_if_missing(get_field(form, "name")))
    return View().build_url()


async def create_team(state: CanvasState, view: View, form: FormData) -> str:
    state.require_idle()
    name = get_field(form, "name").strip()
    await state.open_team(state.controller.teams.teams.add_team(Team(name=name, nodes=[])).name if name else None)
    return View().build_url()


async def import_team(state: CanvasState, view: View, form: FormData) -> str:
    state.require_idle()
    if not (uploads := get_uploads(form)):
        raise UsageError("Choose a bundle's file first.")
    team = decode_bundle(await uploads[0].read(), uploads[0].filename or "The bundle")
    team.check_runnable()
    await state.open_team(state.controller.teams.teams.add_team(team, get_field(form, "name").strip() or None).name)
    return View().build_url()


def _get_team_name(state: CanvasState, form: FormData) -> str:
    """Return the current name of the form's team. A team with an invalid `team.json` has only a name."""
    name, team_id = get_field(form, "name"), get_field(form, "team_id")
    if current_name := state.controller.teams.teams.find_name(team_id, name) if team_id else name:
        return current_name
    raise UsageError(f"The team {name} is no longer in this workspace.")


async def rename_team(state: CanvasState, view: View, form: FormData) -> None:
    state.controller.teams.teams.rename_team(_get_team_name(state, form), get_field(form, "new_name"))


async def delete_team(state: CanvasState, view: View, form: FormData) -> str | None:
    if (name := _get_team_name(state, form)) != state.team_name:
        state.controller.teams.delete_team(name)
        return None
    state.require_idle()
    state.controller.teams.delete_team(name)
    await state.open_team(state.controller.teams.teams.find_latest_name())
    return View().build_url(dialog="teams")


async def restore_team(state: CanvasState, view: View, form: FormData) -> None:
    state.controller.teams.trash.restore_team(
        get_field(form, "deleted_id"), get_field(form, "new_name").strip() or None
    )


TEAM_ACTIONS: dict[str, Action] = {
    "open_team": open_team,
    "new_team": create_team,
    "import_team": import_team,
    "rename_team": rename_team,
    "delete_team": delete_team,
    "restore_team": restore_team,
}
