"""`orchestrator worktree list|merge|discard`, and the `--worktree` flag."""

import shlex
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from orchestrator.cli.options import build_launch_options
from orchestrator.headless.approvals import create_terminal_approver
from orchestrator.headless.output import print_stderr
from orchestrator.protocol.errors import PermissionDeniedError, UsageError, format_suggestion
from orchestrator.protocol.text import escape_control_characters, format_count
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.signals import run_until_stopped
from orchestrator.worktrees.commands import WorktreeError
from orchestrator.worktrees.merge import format_names
from orchestrator.worktrees.planner import plan_merge
from orchestrator.worktrees.store import WorktreeStore, create_worktree
from orchestrator.worktrees.worktree import Worktree

ACTIONS = {
    "list": "show each worktree and its unmerged changes",
    "merge": "apply the changes of the worktree NAME here, as one step that undo reverts",
    "discard": "delete the worktree NAME, with its branch and unmerged changes",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "actions:\n" + "\n".join(f"  {name:<9}{summary}" for name, summary in ACTIONS.items())
    parser.add_argument("action", metavar="ACTION", nargs="?", default="list")
    parser.add_argument("name", metavar="NAME", nargs="?")


def run(arguments: Namespace) -> int:
    action, name = arguments.action, arguments.name
    if action not in ACTIONS:
        raise UsageError(f"There is no action {action}.{format_suggestion(action, ACTIONS)}")
    if (name is None) != (action == "list"):
        raise UsageError("Usage: orchestrator worktree list | merge NAME | discard NAME")
    launch = build_launch_options(arguments)
    store = WorktreeStore(launch.workspace)
    if action == "merge":
        return run_until_stopped(_run_merge(launch, store.find_worktree(name)))
    if action == "discard":
        text = f"Discarded the worktree {name}.{store.find_worktree(name).remove_checkout(keeps_commits=False)}"
    else:
        text = "\n".join(map(_describe_worktree, store.list_worktrees())) or "There are no worktrees."
    print(escape_control_characters(text))
    return 0


def enter_worktree(launch: LaunchOptions, name: str) -> LaunchOptions:
    """Return `launch` for the worktree `name`, which is created unless it exists."""
    store = WorktreeStore(launch.workspace)
    worktree = store.find_worktree(name) if launch.continue_latest else store.get_worktree(name)
    is_new = not worktree.exists
    if is_new and (omitted := create_worktree(worktree)):
        _print_warning(f"The worktree lacks ignored paths that are large or unreadable: {format_names(omitted)}.")
    workspace = worktree.get_workspace(launch.workspace)
    verb = "Created" if is_new else "Reopened"
    print_stderr(f"{verb} the worktree {name} in {workspace.root}. Merge it with: orchestrator worktree merge {name}")
    return replace(launch, workspace=workspace)


async def _run_merge(launch: LaunchOptions, worktree: Worktree) -> int:
    from orchestrator.runtime.worktrees import merge_for_user

    try:
        report = await merge_for_user(launch, worktree, _print_warning, create_terminal_approver())
    except PermissionDeniedError as refusal:
        flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in refusal.rules)
        raise WorktreeError(f"{refusal} To allow it: {flags}" if flags else str(refusal)) from None
    print(escape_control_characters(report))
    return 0


def _describe_worktree(worktree: Worktree) -> str:
    try:
        plan = plan_merge(worktree)
    except (WorktreeError, UsageError, OSError) as error:
        return f"{worktree.name}  {error}"
    details = [format_count(len(plan.unmerged_names), "unmerged file")]
    details += [format_count(len(plan.conflicts), "conflict")] if plan.conflicts else []
    details += [format_count(len(plan.ignored), "changed ignored path")] if plan.ignored else []
    details += ["in use"] if worktree.count_sessions() else []
    return f"{worktree.name}  {', '.join(details)}  {worktree.root}"


def _print_warning(text: str) -> None:
    print_stderr(f"warning: {text}")
