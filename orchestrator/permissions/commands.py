"""Evaluate calls that run shell commands: first without the sandbox, then with it for the `auto` profile."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.config.settings import Settings
from orchestrator.permissions.auto_profile import get_sandboxed_requirements
from orchestrator.permissions.paths import PathClassifier
from orchestrator.permissions.policy import Policy, Verdict
from orchestrator.permissions.requirements import Kind, Requirement
from orchestrator.permissions.sandbox_policy import UnsandboxedRun, get_sandbox_problem
from orchestrator.permissions.shell.analyzer import get_command_requirements
from orchestrator.protocol.effects import Run


def evaluate_commands(
    policy: Policy,
    tool: str,
    runs: Sequence[Run],
    other_requirements: Sequence[Requirement],
    classifier: PathClassifier,
    settings: Settings,
) -> Verdict:
    """Return the verdict for `runs` together with `other_requirements`, which come from the call's other effects."""
    is_unsandboxed = any(isinstance(run, UnsandboxedRun) for run in runs) and not get_sandbox_problem(settings)
    can_sandbox = policy.profile == "auto" and not is_unsandboxed
    deep_scan = can_sandbox or any(rule.deny for rule in policy.rules)
    requirements = [
        requirement for run in runs for requirement in get_command_requirements(run, classifier, deep_scan=deep_scan)
    ]
    if is_unsandboxed:
        requirements = [_mark_unsandboxed(requirement) for requirement in requirements]
    verdict = policy.evaluate_call(tool, [*other_requirements, *requirements])
    if not (can_sandbox and verdict.outcome == "ask"):
        return verdict

    # Approving one part would unsandbox the whole command, so the profile alone must allow every part.
    deny_rules = tuple(rule for rule in policy.rules if rule.deny)
    sandbox_verdict = replace(policy, rules=deny_rules, yolo=False).evaluate_call(
        tool, [*other_requirements, *get_sandboxed_requirements(requirements, classifier.workspace)]
    )
    if sandbox_verdict.outcome != "by profile":
        outside = [
            requirement.reason
            for requirement in verdict.requirements
            if requirement.kind is Kind.OUTSIDE and requirement not in sandbox_verdict.requirements
        ]
        return replace(verdict, reason="; ".join([sandbox_verdict.reason, *outside[:3]]))
    if not os.path.exists(policy.root / ".git"):
        problem = "the workspace is not the top of a git repository"
    elif sandbox_error := get_sandbox_problem(settings):
        problem = f"there is no sandbox: {sandbox_error}"
    elif not all(classifier.workspace.contains_path(classifier.workspace.resolve(run.cwd)) for run in runs):
        return verdict
    else:
        return sandbox_verdict
    return replace(verdict, reason=f"{verdict.reason}, and auto must ask because {problem}")


def _mark_unsandboxed(requirement: Requirement) -> Requirement:
    if requirement.kind in (Kind.READ_ONLY_COMMAND, Kind.COMMAND):
        return replace(requirement, kind=Kind.COMMAND, detail="outside the sandbox")
    return requirement
