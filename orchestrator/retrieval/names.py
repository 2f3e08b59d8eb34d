"""Extract the identifiers and paths that a request may refer to. Nothing here reads a file."""

import re

MAX_REQUEST_CHARS = 20_000
MAX_NAME_COUNT = 40
MIN_DISTINCTIVE_WORD_CHARS = 7

_KIND = r"(?:function|method|class|constant|variable|helper|decorator|struct|interface)"
_CODE_NAME = re.compile(r"`([A-Za-z_]\w*)|\b([A-Za-z_]\w*)(?=\()|\b(?=\w*?(?:_|[a-z][A-Z]))([A-Za-z_]\w*)")
# Next to a word such as "function", capitalized inside a sentence, or an attribute of a class.
_MARKED_WORD = re.compile(rf"\b{_KIND} (?=(\w+))|\b(\w+)(?= {_KIND}\b)|(?<=[a-z] )([A-Z]\w{{3,}})")
_ATTRIBUTE = re.compile(r"\b[A-Z]\w+\.([a-z]\w{3,})")
_WORD = re.compile(r"(\b(?:an?|the|this|that|each|every|my|our|its) )?\b([^\W\d_]{3,})\b", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w@./\\:~-])[\w./\\-]++")
_COMMON_WORDS = frozenset(
    """about add after again all also and another any anything are because been before better both break breaks broke
    broken bug bugs build but call called calls can cause change changes check class clean code codebase commit constant
    continue correct could create current default define defined defines delete describe did does doesn don done each
    else empty error errors every everything everywhere expected explain fail failed failing fails failure failures file
    files find fine first fix fixed following for format from function get give gives going good got green had happens
    has have hello help helper here how implement improve inside instead into isn issue its just keep last let like line
    lines look main make many method more most must name need needs new next not nothing now okay once one only other
    our out over pass passes passing please problem project read red refactor remove rename repair repo repository
    result return returns review right run running runs same say says see set should show some something source start
    still stop suite summarize sure tell test tests than thank thanks that the their them then there these they thing
    things this those through too try turn two type until update use used uses using value variable very want was way
    were what whatever when where whether which while who why will with without word work working works would write
    wrong yes you your""".split()
)


def extract_code_names(text: str) -> list[str]:
    """Return the words that are written like identifiers, or that their sentence marks as identifiers."""
    text = text[:MAX_REQUEST_CHARS]
    marked = [*map("".join, _MARKED_WORD.findall(text)), *_ATTRIBUTE.findall(text)]
    names = [*map("".join, _CODE_NAME.findall(text)), *filter(_is_specific, marked)]
    return list(dict.fromkeys(names))[:MAX_NAME_COUNT]


def extract_plain_words(text: str) -> list[str]:
    """Return the other words that may be identifiers. A short word after a determiner is taken as English."""
    words = (
        word
        for determiner, word in _WORD.findall(text[:MAX_REQUEST_CHARS])
        if _is_specific(word) and (not determiner or len(word) >= MIN_DISTINCTIVE_WORD_CHARS)
    )
    return list(dict.fromkeys(words))[:MAX_NAME_COUNT]


def extract_paths(text: str) -> list[str]:
    """Return the words that look like file paths, except `@path` mentions, which are attached separately."""
    words = (word.rstrip(".").replace("\\", "/") for word in _PATH.findall(text[:MAX_REQUEST_CHARS]))
    paths = (word for word in words if re.search(r"\w/\w|\.[A-Za-z]\w*$|^[A-Z][a-z]+file$", word))
    return list(dict.fromkeys(paths))[:MAX_NAME_COUNT]


def is_generic_request(text: str) -> bool:
    """Return whether `text` has only words that could be said of any project."""
    return not any(map(_is_specific, re.findall(r"\w+", text[:MAX_REQUEST_CHARS])))


def _is_specific(word: str) -> bool:
    return len(word) >= 3 and word.lower() not in _COMMON_WORDS
