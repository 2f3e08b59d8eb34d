"""Sanitize, truncate and format text for terminals, logs and models."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

MASK = "[masked secret]"
CHARACTERS_PER_TOKEN = 3.5
MIN_SECRET_CHARS = 12  # Local servers accept dummy keys such as "ollama", which must not be masked.

_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])"
_INVISIBLE = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u00ad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def replace_surrogates(text: str) -> str:
    """Make `text` encodable as UTF-8: join surrogate pairs and replace lone surrogates."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def escape_control_characters(text: str) -> str:
    """Replace control and invisible characters with backslash escapes, so that `text` is safe to display."""
    if text.isprintable():
        return text
    return re.sub(_INVISIBLE, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def strip_escapes(text: str) -> str:
    """Remove ANSI escape sequences, such as colours and cursor movements."""
    return re.sub(_ESCAPE_SEQUENCE, "", text)


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # One secret may contain another.
        if len(secret) >= MIN_SECRET_CHARS:
            text = text.replace(secret, MASK)
    return text


def estimate_tokens(text: str) -> int:
    return round(len(text.encode(errors="replace")) / CHARACTERS_PER_TOKEN)


def truncate_middle(text: str, limit: int, advice: str = "", *, tail: str = "", size: int = 0) -> str:
    """Truncate `text` to `limit` characters, replacing the middle with an omission marker that includes `advice`.

    For text too large to keep in memory, pass its head as `text`, with its `tail` and total `size`.
    """
    size = size or len(text)
    if size <= min(limit, len(text)):
        return text
    reserved = -(-len(advice) // 100) * 100 + 50  # Rounded up, so that a file name in `advice` does not shift the cut.
    half = max(min(limit, len(text)) - reserved, 2) // 2
    marker = f"... {size - 2 * half:,} characters left out. {advice}".strip()
    return f"{text[:half]}\n[{marker}]\n{(tail or text)[-half:]}"


def format_labelled_values(values: Mapping[str, object]) -> str:
    """Format one `name: value` line per item. Continuation lines are indented, so that a value cannot spoof a name."""
    entries = (
        f"{name}: {value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
    )
    return replace_surrogates("\n".join(entry.replace("\n", "\n  ") for entry in entries))


def format_count(count: int, noun: str, plural_noun: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural_noun or noun + 's'}"


def join_names(names: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` of `names` with commas, and count the rest."""
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def format_code_block(text: str, language: str = "") -> str:
    """Wrap `text` in a Markdown fence that it cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def format_dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 0.1 else 4}f}"
