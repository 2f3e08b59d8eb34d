"""Commands that change the model, the workspace and permissions."""

import os
from typing import cast, get_args

from msgspec.structs import replace

from orchestrator.config.preferences import load_preferences, update_preferences
from orchestrator.config.settings import Effort, Profile
from orchestrator.config.trust import WorkspaceTrust
from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.repl.approvals import ask_trust
from orchestrator.repl.commands.command import Context
from orchestrator.repl.commands.jobs import confirm_stopping_jobs
from orchestrator.repl.first_run import SetupWizard
from orchestrator.repl.mentions import list_path_completions
from orchestrator.repl.render.styled_text import ACCENT, build_text
from orchestrator.workspace.paths import Workspace

PROFILES = dict(
    zip(
        get_args(Profile),
        (
            "asks before every change and command",
            "also runs read-only commands without approval",
            "also edits, and runs commands in the sandbox",
            "only reads, and never asks",
        ),
        strict=True,
    )
)


async def choose_model(ctx: Context, query: str) -> None:
    models = ctx.controller.models
    names = await models.list_models()
    if query.isdecimal() and query not in names and 1 <= int(query) <= len(names):
        matches = [names[int(query) - 1]]
    else:
        matches = [query] if query in names else [name for name in names if query.casefold() in name.casefold()]
    if not matches:
        hint = format_suggestion(query, names)
        if not query or not await ctx.ui.dialogs.ask_confirmation(
            f"The server does not list {query}.{hint} Use it anyway?"
        ):
            raise UsageError(f"The model is still {models.name or 'not set'}. The server lists {len(names)}.")
        matches = [query]
    choice: int | None = 0
    if len(matches) > 1 or not query:
        current = matches.index(models.name) if models.name in matches else 0
        choice = await ctx.ui.dialogs.ask_choice("Which model?", matches, default=current)
    if choice is not None:
        _select_model(ctx, matches[choice])
        await models.get_context_window()
        ctx.ui.show_note(f"The model is {models.name}.")


async def ensure_model(ctx: Context) -> None:
    """Ask for a server and a model, unless the settings or the server determine them."""
    if not ctx.controller.models.has_endpoint:
        await run_setup(ctx, "")
    if not ctx.controller.models.name:
        ctx.ui.transcript.start_activity("Asking the server for its models")
    if candidates := await ctx.controller.models.select_default_model():
        if (choice := await ctx.ui.dialogs.ask_choice("Which model?", candidates)) is None:
            raise UsageError("No model is chosen. Your next message asks again.")
        _select_model(ctx, candidates[choice])


def _select_model(ctx: Context, name: str) -> None:
    controller = ctx.controller
    controller.models.select_model(name)
    controller.override_setting("model", controller.models.name)
    update_preferences(model=controller.models.name, model_endpoint=controller.settings.api_base)


async def list_model_names(ctx: Context, prefix: str) -> list[str]:
    return await ctx.controller.models.list_models()


async def run_setup(ctx: Context, _: str) -> None:
    controller = ctx.controller
    await confirm_stopping_jobs(ctx, "Setup")
    if await SetupWizard(ctx.ui, controller.settings).run():
        flags = {key: value for key, value in controller.launch.flags.items() if key not in ("model", "local_model")}
        overrides = {"resume": None, "continue_latest": False, "preferences": load_preferences()}
        session = controller.session.id if controller.session.messages else ""
        launch = replace(controller.launch, flags=flags, yolo=controller.is_yolo, **overrides)
        await ctx.reload_configuration(launch, keeps_rules=True)
        if session:
            ctx.controller.switch_session(
                ctx.controller.store.resume_session(ctx.controller.store.find_session(session))
            )
        if overriding := [name for name in ("LLM_API_BASE", "LLM_MODEL") if os.environ.get(name)]:
            ctx.ui.show_warning(f"{' and '.join(overriding)} in the environment will override the saved settings.")


async def choose_effort(ctx: Context, name: str) -> None:
    models, efforts = ctx.controller.models, list_effort_names(ctx, "")
    if not name:
        if (
            index := await ctx.ui.dialogs.ask_choice(
                "Which reasoning effort?", efforts, default=efforts.index(models.effort or "default")
            )
        ) is None:
            return
        name = efforts[index]
    if name not in efforts:
        raise UsageError(f"Unknown effort {name}. Expected one of: {', '.join(efforts)}.")
    models.set_effort(None if name == "default" else cast(Effort, name))
    ctx.controller.override_setting("reasoning_effort", models.effort)
    is_unsupported = await models.supports_reasoning() is False
    ctx.ui.show_note(
        f"The reasoning effort is {name}." + (" This model does not support it." if is_unsupported else "")
    )


def list_effort_names(ctx: Context, prefix: str) -> list[str]:
    return ["default", *get_args(Effort)]


async def choose_profile(ctx: Context, name: str) -> None:
    if not name:
        labels = [f"{each}: {effect}" for each, effect in PROFILES.items()]
        if (
            index := await ctx.ui.dialogs.ask_choice(
                "Which profile?", labels, default=list(PROFILES).index(ctx.controller.profile)
            )
        ) is None:
            return
        name = list(PROFILES)[index]
    if name not in PROFILES:
        raise UsageError(f"Unknown profile {name}. Expected one of: {', '.join(PROFILES)}.")
    ctx.controller.set_profile(cast(Profile, name))
    ctx.controller.override_setting("profile", name)
    update_preferences(profile=name)
    ctx.ui.show_note(f"The profile is {name}: it {PROFILES[name]}.")


def list_profile_names(ctx: Context, prefix: str) -> list[str]:
    return list(PROFILES)


async def switch_workspace(ctx: Context, path: str) -> None:
    controller = ctx.controller
    old_workspace = controller.workspace
    if not path:
        ctx.ui.show_note(f"The workspace is {old_workspace.root}.")
        return
    if path == "-" and not (path := load_preferences().workspace or ""):
        raise UsageError("There is no earlier workspace to go back to.")
    # --trust and --resume applied only to the old workspace.
    new_workspace = Workspace(old_workspace.resolve(path.strip("'\"")))
    await confirm_stopping_jobs(ctx, "Switching the workspace")
    overrides = {"trust": False, "resume": None, "continue_latest": False, "preferences": load_preferences()}
    await ctx.reload_configuration(
        replace(controller.launch, workspace=new_workspace, yolo=controller.is_yolo, **overrides)
    )
    update_preferences(workspace=str(old_workspace.root))
    ctx.ui.show_note(f"The workspace is {new_workspace.root}, in a new session.")


def list_directory_names(ctx: Context, prefix: str) -> list[str]:
    return [path for path in list_path_completions(ctx.controller.workspace, prefix) if path.endswith("/")]


async def enable_yolo(ctx: Context, _: str) -> None:
    ctx.controller.set_yolo(True)
    update_preferences(yolo=True)
    ctx.ui.show_warning("Approvals are off: only deny rules stop a call. /safe turns them back on.")


async def disable_yolo(ctx: Context, _: str) -> None:
    ctx.controller.set_yolo(False)
    if ctx.controller.mode == "accept_edits":
        ctx.controller.set_mode("default")
    update_preferences(yolo=False)
    ctx.ui.show_note("Approvals are on.")


async def toggle_plan(ctx: Context, _: str) -> None:
    is_enabled = ctx.controller.mode != "plan"
    ctx.controller.set_mode("plan" if is_enabled else "default")
    ctx.ui.show_note("Plan mode is on: every change is refused. /plan ends it." if is_enabled else "Plan mode is off.")


async def run_permissions_command(ctx: Context, argument: str) -> None:
    rule_store = ctx.controller.rules
    rules = list(rule_store)
    match argument.split():
        case [] if rules:
            rows = [(str(n), "deny" if r.deny else "allow", str(r), r.source) for n, r in enumerate(rules, 1)]
            ctx.ui.show_table(rows, ("", "", "rule", "from"))
            ctx.ui.show_note("/permissions drop NUMBER removes one.")
        case []:
            ctx.ui.show_note("There are no rules. Answer an approval for the session or the workspace to add one.")
        case ["drop", number] if number.isdecimal() and 1 <= int(number) <= len(rules):
            rule_store.remove_rule(rule := rules[int(number) - 1])
            ctx.ui.show_note(f"Dropped {rule}" + (" until the next start." if rule.source == "settings" else "."))
        case _:
            raise UsageError("Type /permissions for the numbered list, or /permissions drop NUMBER.")


async def list_tools(ctx: Context, query: str) -> None:
    tools = [each for each in ctx.controller.list_tools() if query.lower() in f"{each.name} {each.description}".lower()]
    if not tools:
        raise UsageError(f"No tool mentions {query}.")
    ctx.ui.show_table(
        [(build_text((each.name, ACCENT)), each.description.partition(". ")[0].rstrip(".")) for each in tools]
    )


async def set_trust(ctx: Context, argument: str) -> None:
    launch = ctx.controller.launch
    trust = WorkspaceTrust(launch.workspace, launch.get_sources())
    if argument == "off":
        trust.revoke_trust()
        ctx.ui.show_note("This workspace is no longer trusted. Loaded settings, and --trust, last until you exit.")
    elif argument:
        raise UsageError(f"Type /trust or /trust off, got {argument!r}.")
    elif trust.is_granted:
        trust.grant_trust()
        ctx.ui.show_note("This workspace is trusted, so language servers may run its code. /trust off reverts this.")
    else:
        await ask_trust(ctx.ui, replace(launch, trust=False))
        if trust.is_granted:
            ctx.ui.show_note("This workspace is trusted. Its settings apply from the next start.")
