import json
import re

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.tools.schemas import sanitize_name, simplify_schema

KEYWORDS = st.sampled_from(
    "type properties items required anyOf allOf $ref $defs enum object array null # #/$defs".split()
)
VALUES = st.recursive(
    KEYWORDS | st.none() | st.booleans(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner)
)


@given(st.dictionaries(KEYWORDS, VALUES))
def test_any_schema_can_be_simplified(schema):
    assert not {"$ref", "$defs", "allOf"} & simplify_schema(schema).keys()


def test_exponential_reference_expansion_is_bounded():
    levels = {str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcdef"}} for n in range(30)}
    assert len(json.dumps(simplify_schema({"$ref": "#/$defs/0", "$defs": levels}))) < 50_000


@given(st.text(min_size=1, max_size=200))
def test_sanitized_names_are_valid_and_distinct(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", sanitize_name(name))
    assert sanitize_name(name + ".") != sanitize_name(name + "/")
