"""Approval dialogs for tool calls, workspace settings and a saved YOLO preference."""

from msgspec.structs import replace

from orchestrator.config.preferences import Preferences, load_preferences, update_preferences
from orchestrator.config.trust import WorkspaceTrust
from orchestrator.protocol.approval import Answer, ApprovalRequest
from orchestrator.protocol.errors import UsageError
from orchestrator.repl.interface import Interface
from orchestrator.repl.render.calls import GUTTER
from orchestrator.repl.render.diff import render_diff
from orchestrator.repl.render.styled_text import BOLD, DIM, WARNING, build_text
from orchestrator.runtime.options import LaunchOptions

_DENY_WITH_FEEDBACK = Answer(False, feedback="?")


async def ask_approval(ui: Interface, request: ApprovalRequest) -> Answer | None:
    """Return the user's answer, or None to stop the turn. The request is printed to scrollback, so any length fits."""
    diff = request.diff if ui.shows_previews else ""
    heading = build_text((request.tool, BOLD), " ", request.subject)
    ui.transcript.add_lines(
        [*ui.painter.wrap_with_margin(heading, ("? ", f"{WARNING} {BOLD}")), *render_diff(ui.painter, diff)]
    )
    ui.ring_bell()

    options = [("y", "Yes", Answer(True))]
    if rules := ", ".join("all edits in the workspace" if rule == "edit" else rule for rule in request.rules):
        options += [
            ("s", f"Yes, and for this session allow {rules}", Answer(True, "session")),
            ("w", "Yes, and always allow that in this workspace", Answer(True, "workspace")),
        ]
    options += [("n", "No", Answer(False)), ("m", "No, with a message for the model", _DENY_WITH_FEEDBACK)]
    letters, labels, answers = zip(*options, strict=True)
    choice = await ui.dialogs.ask_choice(
        f"This {request.reason}. Allow it?", labels, letters="".join(letters), enter_required="w" if rules else ""
    )
    if choice is None:
        return None
    answer: Answer = answers[choice]
    if answer is _DENY_WITH_FEEDBACK:
        if (feedback := await ui.dialogs.ask_text("What should it do instead?")) is None:
            return None
        ui.transcript.add_user_message(feedback or "No.")
        answer = Answer(False, feedback=feedback)
    ui.transcript.record_approval(request.tool, diff)
    return answer


async def ask_trust(ui: Interface, launch: LaunchOptions) -> None:
    """Show the workspace's settings and ask to trust them, unless their current content is already trusted."""
    trust = WorkspaceTrust(launch.workspace, launch.get_sources())
    if launch.trust or trust.is_granted:
        return
    ui.show_warning("This workspace has settings of its own. They can change the server, allow commands and run code.")
    for path, text in trust.get_masked_contents().items():
        name = ui.painter.wrap_with_margin(build_text((launch.workspace.format_path(path), BOLD)), "  ")
        ui.transcript.add_lines([*name, *ui.painter.wrap_with_margin(build_text((text.rstrip(), DIM)), GUTTER, GUTTER)])
    if await ui.dialogs.ask_confirmation("Trust them? You are asked again if they change.", enter_required=True):
        trust.grant_trust()


async def apply_preferences(ui: Interface, launch: LaunchOptions) -> LaunchOptions:
    try:
        preferences = load_preferences()
    except UsageError as error:
        ui.show_warning(f"Preferences are ignored. {error}")
        preferences = Preferences()
    ui.transcript.verbose, ui.shows_previews = preferences.verbose, preferences.confirm_edits
    yolo = launch.yolo or (
        preferences.yolo
        and await ui.dialogs.ask_confirmation("Approvals were off last time. Keep them off?", enter_required=True)
    )
    if preferences.yolo and not yolo:
        update_preferences(yolo=False)
    return replace(launch, preferences=preferences, yolo=yolo)
