"""Detect credentials by their syntax in URLs, HTTP headers, variables and arguments.

The patterns are strings, so that they are compiled on first use.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from orchestrator.protocol.text import MASK, MIN_SECRET_CHARS, mask_secrets

_USERINFO = r"""://([^\s/?#:"'`\\]*)(?::([^\s/?#"'`\\]*))?@(?=[\w\[$<{%])"""
_TOKEN_AS_USERNAME = r"[\w-]{16,}"
_PLACEHOLDER = (
    r"(?i)\$[a-z_]\w*|.*(?:\{.*\}|\$\(.*\)|<.*>).*|%(?:\(\w+\))?[sv]|%\w+%|[*x.]*"
    r"|x-oauth-basic|(?:my|your)?[_-]?(?:pass|passwd|password|pw|pwd|secret|token)"
)
_GIT_HEADER = r"(?i)(extraheader[ \t=\"]+[\w-]+: *(?:basic |bearer |token )?)[\w+/=.~-]{12,}"

_SECRET_NAME = (
    r"(?i)key(?!board|word|space)|token(?!iz)|secret|passw|passphrase|credential|auth(?!or(?!iz))|cookie"
    r"|(?<![a-z])(?:pat|pass|pwd)$"
)
_LOCATION_NAME = r"(?i)(?:file|path|dir|directory|url|uri|host|endpoint|name|type|mode|method)$"
_ASSIGNMENT = r"""(?<![\w-])(?=([\w-]++)["']? *[=:] *["']?(?:(?i:bearer|basic|token) +)?([^\s"'&;,]+))"""
_PREFIXED_TOKEN = r"(?<![\w-])(?:gh[opsu]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|hf_|ntn_|AKIA|AIza)[\w-]{16,}"


def redact_credentials(text: str, secrets: Iterable[str]) -> str:
    """Mask `secrets` and URL credentials in file content or tool output that goes to a model."""
    text = mask_secrets(text, secrets)
    if "://" in text and "@" in text:
        text = re.sub(_USERINFO, _mask_userinfo, text)
    if "extraheader" in text or "extraHeader" in text:  # CI checkouts store a token in .git/config this way.
        text = re.sub(_GIT_HEADER, rf"\1{MASK}", text)
    return text


def find_tokens(name: str, value: str) -> Iterator[str]:
    """Yield the credentials in the `value` of the variable, header or option called `name`."""
    candidates = re.findall(_PREFIXED_TOKEN, value)
    for match in re.finditer(_USERINFO, value):
        candidates += [variant for part in _find_url_credentials(match) for variant in (part, unquote(part))]
    for key, text in [(name, value), *re.findall(_ASSIGNMENT, value)]:
        is_location = re.search(_LOCATION_NAME, key) or re.match(r"(?:~|\.{1,2}|/[\w.-]{1,12})/|\w+://", text)
        if re.search(_SECRET_NAME, key) and not is_location:
            candidates.append(re.sub(r"^[A-Za-z]+ +(?=\S+$)", "", text.strip()))  # Without a scheme such as Bearer.
    return (candidate for candidate in candidates if len(candidate) >= MIN_SECRET_CHARS)


def _find_url_credentials(userinfo: re.Match[str]) -> list[str]:
    username, password = userinfo.groups("")
    if password != username and not re.fullmatch(_PLACEHOLDER, password[:200]):
        return [password]
    return [username] if re.fullmatch(_TOKEN_AS_USERNAME, username) else []


def _mask_userinfo(userinfo: re.Match[str]) -> str:
    credentials = _find_url_credentials(userinfo)
    parts = (MASK if part in credentials else part for part in userinfo.groups() if part is not None)
    return f"://{':'.join(parts)}@"
