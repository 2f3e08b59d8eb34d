"""Classify a request by its English wording."""

import re

MAX_EXAMINED_CHARS = 4000

EXPECTATION_PATTERN = (
    r"(?i)\b(?:should|must|ought to|supposed to|has to)\s+(?:return|give|be|yield|produce|equal)\b"
    r"|\bexpect(?:ed|ing)?\b(?:\s+(?:result|output|value))?(?:\s+(?:is|was))?|\binstead of\b|\brather than\b"
    r"|\b(?:correct|right) (?:answer|result|output|value) (?:is|would be)\b"
)
"""The words before the value that a bug report expects."""
_QUESTION = (
    r"(?i)^\W*(?:please |(?:can|could) you )*"
    r"(?:what|why|how|which|where|when|who|is|are|does|do(?! not)|should|explain|describe|list|show|tell|give me)\b"
)
_NO_CHANGE = (
    r"(?i)^\W*(?:review|plan|summari[sz]e)\b|\bhow (?:to|would|do)\b|\bonly (?:if|add|write)\b"
    r"|\bleave (?!(?:the )?tests)\S+(?: \S+)? (?:alone|as it is|unchanged)"
    r"|\b(?:don['\u2019]?t|do not|never|without) (?:fix|chang|edit|modify|touch|mak)\w*\b"
    r"(?! (?:\w+ ){0,2}(?:tests?|signatures?|API|interface)\b)"
)
_TESTS = r"(?:tests?|test_\w+|suite|CI|build|checks|pytest|jest|vitest)"
_IMPERATIVE = r"(?i)(?:^|[.!?:,;\n-]\s|\b(?:please|you|also|and|then|to)\s)\W*"
_FIX = (
    rf"{_IMPERATIVE}(?:fix|repair|implement|correct|debug|resolve|patch|solve|complete|finish|fill (?:it |them )?in"
    r"|take care of|find the bug|sort (?:it|this|that) out"
    r"|(?:get|make)\b(?! sure)[^.\n]*\b(?:pass(?:ing|es)?|green|work(?:ing)?))\b"
    r"|\b(?:pls|plz) fix\b|\b(?:like|want|need)\b[^.\n]*\bfixed\b"
)
_COMPLAINT = (
    r"(?i)^(?!.*\b(?:why|if|(?:al)?though|whether|when|which|that|unless|until|before|after|sure|make|let)\b)"
    r"(?:help\W+|something\S* (?:is )?broken?\W+)?(?:(?:the|my|our|a|some|one|of) )*(?:\S+ ){1,3}"
    r"(?:(?:is|are) (?:wrong|broken|failing|red)|fails?|do(?:es)?n.t pass(?: any ?more)?)"
    r"\W*(?:(?:please |(?:can|could) you )*(?:take a look|look into it|help)\W*)?$"
)
"""A statement of a problem, with no other instruction."""
_FEATURE = (
    rf"{_IMPERATIVE}(?:accept|add|allow|change|create|decrease|define|disable|drop|enable|extend|give|handle|have"
    r"|implement|include|increase|let|make|mark|raise|register|reject|remove|replace|return|set|support|switch|teach"
    r"|treat|update|use|write)\b(?! me\b| sure\b)|\b(?:should|must|needs? (?:to|a))\b"
)
_FAILING_TESTS = (
    rf"(?i)\b{_TESTS}\b[^.!?\n]{{0,30}}\b(?:fail\w*|red|broken?|breaks|pass(?:ing)?|green)\b"
    rf"|\b(?:failing|broken|red|broke|fix|repair) (?:\w+ ){{0,2}}{_TESTS}\b"
)
_RENAME = (
    r"(?i)(?:please |(?:can|could) you )*rename (?:the )?"
    r"(?:(?:private|internal|helper|function|method|class|constant) )*"
    r"`?([\w.]+)(?:\(\))?`?(?: (?:function|method|class|constant|helper))?(?: (?:in|of|from) \S+(?: \S+){0,2}?)?"
    r" (?:to|as) `?(\w+)(?:\(\))?`?"
    r"(?:[,.]? (?:and )?(?:everywhere|throughout|across|in (?:all|every)|including|update|keep|make sure)\b"
    r"[^.\n]{0,50})*"
    r"[.?!]?"
)
_TOLERATED_FAILURES = r"(?i)\b(?:ignore|unrelated|already fail\w*|still pass|make sure|ensure|keep)\b"
_FURTHER_TASK = (
    r"(?i)\b(?:then|also|afterwards|after that|finally|and) (?:add|commit|push|update|write|document|open)\b"
)


def is_question(request: str) -> bool:
    return _has_match(_QUESTION, request) and not _has_match(
        r"(?i)[?.]\s+(?:(?:please |(?:can|could) you )*(?:fix|repair)|it should (?:return|give|be))\b", request
    )


def asks_for_fix(request: str) -> bool:
    """Return whether `request` asks to correct or to implement code."""
    is_fix = _has_match(_FIX, request) or _has_match(_COMPLAINT, request) or reports_expected_value(request)
    return is_fix and allows_change(request)


def asks_for_feature(request: str) -> bool:
    """Return whether `request` has an imperative that adds or changes behaviour."""
    return _has_match(_FEATURE, request) and allows_change(request)


def asks_for_passing_tests(request: str) -> bool:
    """Return whether `request` is to fix tests that fail now."""
    if not mentions_tests(request):  # Checked first, since the other patterns are slow to compile.
        return False
    return (
        asks_for_fix(request) and _has_match(_FAILING_TESTS, request) and not _has_match(_TOLERATED_FAILURES, request)
    )


def asks_for_stub(request: str) -> bool:
    """Return whether `request` starts by asking for a named function's missing body."""
    return _has_match(
        r"(?i)^\W*(?:please )?(?:implement|complete|finish|fill in) (?:the \w+ )?\S+(?:[.,]|$| in\b)", request
    )


def defines_success(request: str) -> bool:
    """Return whether tests or examples can show that `request` is met."""
    return asks_for_passing_tests(request) or reports_expected_value(request) or asks_for_stub(request)


def has_further_task(request: str) -> bool:
    return _has_match(_FURTHER_TASK, request)


def parse_rename(request: str) -> tuple[str, str] | None:
    """Return the old and the new name, if `request` is only to rename one symbol."""
    match = re.fullmatch(_RENAME, request.strip()[:MAX_EXAMINED_CHARS])
    return (match[1], match[2]) if match and allows_change(request) else None


def mentions_tests(request: str) -> bool:
    return _has_match(rf"(?i)\b{_TESTS}\b", request)


def reports_expected_value(request: str) -> bool:
    """Return whether `request` has a call, and says what to expect of it."""
    return _has_match(r"\w\(", request) and _has_match(EXPECTATION_PATTERN, request)


def allows_change(request: str) -> bool:
    return not is_question(request) and not _has_match(_NO_CHANGE, request)


def _has_match(pattern: str, request: str) -> bool:
    return bool(re.search(pattern, request[:MAX_EXAMINED_CHARS]))
