"""Map effects to permission requirements."""

import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from orchestrator.permissions.paths import PathClassifier
from orchestrator.permissions.requirements import Kind, Requirement
from orchestrator.permissions.rules import EDIT, FETCH, UNSANDBOXED_REPAIR, format_exact_rule
from orchestrator.protocol.effects import (
    Effect,
    Fetch,
    GitChange,
    McpCall,
    Read,
    Remove,
    UnsandboxedRepair,
    WebSearch,
    Write,
)
from orchestrator.protocol.errors import ToolError

_MCP_KINDS = {"allow": Kind.MCP_ALLOWED, "destructive": Kind.MCP_DESTRUCTIVE, "deny": Kind.MCP_DENIED}


def get_effect_requirements(effect: Effect, tool: str, subject: str, classifier: PathClassifier) -> list[Requirement]:
    """Return the requirements of `effect`. The `shell` package handles Run effects."""
    match effect:
        case Read(path):
            return [classifier.classify_path("read", path)]
        case Write(path):
            return [_widen_edit_rule(classifier.classify_path("write", path))]
        case Remove(path):
            return [_widen_edit_rule(requirement) for requirement in classifier.classify_tree("remove", path)]
        case Fetch(url) if url.startswith(("file://", "/", ".")) and not url.startswith("//"):
            return [classifier.classify_path("read", unquote(urlsplit(url).path) if url.startswith("file:") else url)]
        case Fetch(url):
            if requirement := get_host_requirement(url):
                return [requirement]
            raise ToolError(f"{url} is not a URL with a host.")
        case WebSearch():
            return []
        case GitChange(description):
            as_command = Requirement(Kind.UNRESTRICTED, "run", (description, tool.replace("_", " ")))
            return [Requirement(Kind.GIT, "other", (description, subject), rule=tool, detail=description), as_command]
        case McpCall(server, permission):
            return [Requirement(_MCP_KINDS[permission], "other", (subject,), rule=tool, detail=server)]
        case UnsandboxedRepair():
            return [Requirement(Kind.UNSANDBOXED_REPAIR, "repair", rule=UNSANDBOXED_REPAIR)]
        case _:
            return [Requirement(Kind.UNDECLARED, "other", (subject,), rule=tool)]


def get_host_requirement(url: str) -> Requirement | None:
    if "//" not in url:  # Also git's user@host:path.
        url = "//" + re.sub(r":(?!\d+(/|$))", "/", url, count=1)
    with suppress(ValueError):
        parts = urlsplit(url)
        if host := (parts.hostname or "").rstrip(".").strip():
            host = host if host.isascii() else host.encode("idna").decode()
            names = (host, f"{host}:{parts.port}") if parts.port else (host,)
            return Requirement(Kind.NETWORK, "fetch", names, (url,), format_exact_rule(FETCH, host), host)
    return None


def _widen_edit_rule(requirement: Requirement) -> Requirement:
    """Suggest the general `edit` rule instead of a per-path rule for an unprotected workspace file."""
    return replace(requirement, rule=EDIT) if requirement.kind is Kind.EDIT else requirement
