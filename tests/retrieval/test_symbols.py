import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.retrieval.symbols import extract_symbols, format_outline

SAMPLES = {
    "a.py": ("LIMIT = 3\n@cached\nclass Box:\n    def open(self):\n        def local(): ...\n", "LIMIT Box .open"),
    "a.js": (
        "const fs = require('fs');\nexport const run = f => 1;\nclass Box { open() {} }\nexports.shut = f => 2;",
        "run Box .open shut",
    ),
    "a.ts": (
        "export interface Shape {}\ntype Id = string;\nexport function area<T>(s: T) {}\nenum Kind { A }",
        "Shape Id area Kind",
    ),
    "a.tsx": ("export const View = () => <p>hi</p>;", "View"),
    "a.go": ("package p\ntype Box struct{}\nfunc (b *Box) Open() {}\nfunc New() {}", "Box Open New"),
    "a.rs": ("struct Box;\nimpl<T> Lid for Box<T> { fn open(&self) {} }\ntrait Lid {}", "Box Box .open Lid"),
    "A.java": ("class Box { Box() {} void open() {} }\ninterface Lid {}", "Box .Box .open Lid"),
    "a.c": (
        "struct box { int n; };\nstatic char *open_box(struct box *b) { return 0; }\ntypedef int size;",
        "box open_box size",
    ),
    "a.cpp": ("namespace n { class Box { void shut() {} };\nint &Box::open() {} }", "Box .shut open"),
    "A.cs": ("namespace N { class Box { void Open() {} int Size { get; } } }", "Box .Open .Size"),
    "a.rb": ("module Store\n  class Box\n    def open; end\n  end\nend", "Store .Box ..open"),
    "a.php": ("<?php\nclass Box { function open() {} }\nfunction make() {}", "Box .open make"),
    "a.sh": ("deploy() {\n  echo hi\n}", "deploy"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_definitions_are_found_in_every_language(name):
    source, expected = SAMPLES[name]
    assert ["." * symbol.depth + symbol.name for symbol in extract_symbols(name, source)] == expected.split()


@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_invalid_source_yields_valid_line_ranges(name, data):
    source = SAMPLES[name][0]
    offset = data.draw(st.integers(0, len(source)))
    source = (
        source[:offset]
        + data.draw(st.text('{}(\n\r"é\udcff ', max_size=4))
        + source[offset + data.draw(st.integers(0, 9)) :]
    )
    lines = source.count("\n") + 1
    assert all(1 <= each.start <= each.line <= each.end <= lines for each in extract_symbols(name, source))


def test_an_outline_drops_inner_definitions_before_outer_ones():
    source = "".join(f"class C{n}:\n    def method(self): ...\n" for n in range(20))
    assert "1-2\tclass C0:\n2-2\t  def method" in format_outline("a.py", source, 2000)
    assert "method" not in (short := format_outline("a.py", source, 400)) and "C19" in short
    assert len(shortest := format_outline("a.py", source, 100)) <= 100 and shortest.endswith("more")
