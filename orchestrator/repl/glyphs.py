"""Glyphs and their single-cell ASCII fallbacks for terminals that are not UTF-8."""

PROMPT = "› "
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

_ASCII_FALLBACKS = str.maketrans("›•◦·…─│✓✗↳↑↓⋮" + SPINNER, ">*--~-|+x>^v:" + "||//---\\\\\\")


def adapt_to_encoding(text: str, encoding: str) -> str:
    return text if encoding.lower().startswith("utf") else text.translate(_ASCII_FALLBACKS)
