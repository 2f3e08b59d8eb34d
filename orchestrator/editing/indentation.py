"""Change the indentation of code without changing its strings."""

import re

_STRING_OR_COMMENT = r"""\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_STRING_OR_COMMENT += r"|(?:#|//)[^\n]*|`(?:\\.|[^`\\])*`"


def get_indent(code: str) -> str:
    """Return the indentation of the first line that is not blank."""
    match = re.search(r"(?m)^[ \t]*(?=\S)", code)
    return match[0] if match else ""


def set_indent(code: str, indent: str) -> str:
    """Shift `code` so that its first line has `indent`. Lines that start inside a string stay as they are."""
    pattern = rf"(?ms)(?P<indent>^{re.escape(get_indent(code))}(?=[ \t]*\S))|{_STRING_OR_COMMENT}"
    return re.sub(pattern, lambda match: match[0] if match["indent"] is None else indent, code)
