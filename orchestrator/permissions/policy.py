"""Compute a verdict as a pure function of a call's requirements, the profile and the rules."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from orchestrator.config.settings import Profile
from orchestrator.permissions.deny_index import select_candidate_rules
from orchestrator.permissions.requirements import Kind, Requirement
from orchestrator.permissions.rules import FILE_ACTIONS, Rule

Permission = Literal["yes", "ask", "by rule", "no"]

_PLAN_MODE_REASON = (
    "plan mode allows no change until the user approves a plan or leaves the mode (in the REPL, /plan or Shift+Tab)"
)
_PROFILES: tuple[Profile, ...] = ("strict", "dev", "auto", "ci")
_PERMISSION_TABLE: dict[Kind, tuple[Permission, Permission, Permission, Permission]] = {
    Kind.UNRESTRICTED: ("yes", "yes", "yes", "yes"),
    Kind.EDIT: ("ask", "ask", "yes", "no"),
    Kind.READ_ONLY_COMMAND: ("ask", "yes", "yes", "no"),
    Kind.COMMAND: ("ask", "ask", "ask", "no"),
    Kind.SANDBOXED: ("ask", "ask", "yes", "no"),
    Kind.UNSANDBOXED: ("ask", "ask", "ask", "no"),
    Kind.UNSANDBOXED_REPAIR: ("ask", "ask", "ask", "no"),
    Kind.IRREVERSIBLE: ("ask", "ask", "ask", "no"),
    Kind.GIT: ("ask", "ask", "ask", "no"),
    Kind.NETWORK: ("ask", "ask", "ask", "by rule"),
    Kind.OUTSIDE: ("ask", "ask", "ask", "no"),
    Kind.SECRET: ("ask", "ask", "ask", "no"),
    Kind.AUTO_EXECUTED: ("ask", "ask", "ask", "no"),
    Kind.MCP_ALLOWED: ("yes", "yes", "yes", "no"),
    Kind.MCP_DESTRUCTIVE: ("ask", "ask", "ask", "no"),
    Kind.MCP_DENIED: ("no", "no", "no", "no"),
    Kind.UNDECLARED: ("ask", "ask", "ask", "no"),
    Kind.OPAQUE: ("yes", "yes", "yes", "no"),  # Relevant only if a deny rule might match.
}


class Verdict(Struct, frozen=True):
    outcome: Literal["by profile", "by approval", "ask", "no"]
    """`by approval`: allowed by a rule, `--yolo` or the user."""
    reason: str = ""
    requirements: tuple[Requirement, ...] = ()
    """The unmet requirements. Empty if neither approval nor a rule can allow the call."""
    sandboxed: bool = False

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(requirement.rule for requirement in self.requirements))


class Policy(Struct, frozen=True, kw_only=True):
    root: Path
    profile: Profile
    rules: tuple[Rule, ...] = ()
    yolo: bool = False
    plan_mode: bool = False
    accept_edits: bool = False

    def evaluate_call(self, tool: str, requirements: Sequence[Requirement]) -> Verdict:
        """Return the most restrictive verdict among `requirements`."""
        verdicts = [self._evaluate_requirement(tool, requirement) for requirement in requirements]
        if final := next((each for each in verdicts if each.outcome == "no" and not each.requirements), None):
            return final
        if unapproved := [each for each in verdicts if each.requirements]:
            reason = "; ".join(list(dict.fromkeys(each.reason for each in unapproved))[:5])
            outcome: Literal["no", "ask"] = "no" if any(each.outcome == "no" for each in unapproved) else "ask"
            return Verdict(
                outcome, reason, tuple(requirement for each in unapproved for requirement in each.requirements)
            )
        return Verdict("by approval" if any(each.outcome == "by approval" for each in verdicts) else "by profile")

    def find_deny_rule(self, tool: str, requirement: Requirement) -> Rule | None:
        rules = [rule for rule in self.rules if rule.deny]
        paths = requirement.names + requirement.aliases
        if rules and paths and requirement.action in FILE_ACTIONS and requirement.kind is not Kind.OPAQUE:
            rules = select_candidate_rules(tuple(rules), self.root, paths)
        return next((rule for rule in rules if rule.denies_requirement(tool, requirement, self.root)), None)

    def has_allow_rule(self, tool: str, requirement: Requirement) -> bool:
        return any(not rule.deny and rule.allows_requirement(tool, requirement, self.root) for rule in self.rules)

    def _evaluate_requirement(self, tool: str, requirement: Requirement) -> Verdict:
        permission = _PERMISSION_TABLE[requirement.kind][_PROFILES.index(self.profile)]
        deny_rule = self.find_deny_rule(tool, requirement)
        if deny_rule and requirement.kind is not Kind.OPAQUE:
            return Verdict("no", f"matches the deny rule {deny_rule}")
        if permission == "no":
            return Verdict("no", f"{requirement.reason}, which the {self.profile} profile never allows")
        if self.plan_mode and requirement.is_change:
            return Verdict("no", f"{requirement.reason}, and {_PLAN_MODE_REASON}")
        if permission == "yes" and not deny_rule:
            return Verdict("by profile")
        if self.has_allow_rule(tool, requirement):
            return Verdict("by approval")
        if deny_rule:
            return Verdict(
                "ask",
                f"{requirement.reason}, so it cannot be checked against the deny rule {deny_rule}",
                (requirement,),
            )
        if permission == "by rule":
            return Verdict(
                "no", f"{requirement.reason}, which the {self.profile} profile allows only by a rule", (requirement,)
            )
        if self.yolo or (self.accept_edits and requirement.kind is Kind.EDIT):
            return Verdict("by approval")
        return Verdict("ask", requirement.reason, (requirement,))
