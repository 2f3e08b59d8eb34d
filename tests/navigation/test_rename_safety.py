"""Without a language server, a rename either changes exactly the references or changes nothing."""

import pytest

from tests.navigation.test_symbols import write_files

PYTHON = {"a.py": "def NAME():\n    return [1]\n"}
GO = {"go.mod": "module example.com/app\n", "store/a.go": "package store\n\nfunc NAME() {}\n"}
RUST = {"Cargo.toml": '[package]\nname = "my-app"\n', "src/util.rs": "pub fn NAME() -> usize {\n    1\n}\n"}
CPP = {"a.cpp": "namespace util {\nint NAME() {\n  return 1;\n}\n}\n"}
JAVA = {"NAME.java": "package com.shop.util;\n\npublic class NAME {\n}\n"}
PHP = {"a.php": "<?php\nnamespace App\\Util;\n\nfunction NAME() {\n}\n"}


def substitute_name(files, name):
    return {path: text.replace("NAME", name) for path, text in files.items()}


def rename_in_files(tools, project, files, name):
    write_files(project, substitute_name(files, name))
    result = tools("rename_symbol", name=name, new_name="renamed", path=next(p for p in files if "NAME" in files[p]))
    return result, {path: (project / path).read_text() for path in files}


def import_in_python(source):
    return PYTHON | {"b.py": f"from a import NAME\n{source}\n"}


def define_in_typescript(source):
    return {"a.ts": f"function NAME() {{}}\n{source}\n"}


@pytest.mark.parametrize(
    "files",
    [
        GO | {"b.go": 'package main\nimport "example.com/app/store"\nfunc main() { store.NAME() }\n'},
        GO | {"b.go": 'package main\nimport db "example.com/app/store"\nfunc main() { db.NAME() }\n'},
        {"a.go": "package a\ntype T int\nfunc (t T) NAME() {}\nfunc (t *T) run() { t.NAME() }\n"},
        RUST | {"src/b.rs": 'use crate::util::{NAME};\nfn f() { 0..NAME(); println!("{}", util::NAME()); }\n'},
        RUST | {"tests/b.rs": "use my_app::util::NAME;\n", "b.c": "int f(struct s *p) { return p->total; }\n"},
        {"a.rs": "struct T;\nimpl T {\n  fn NAME(&self) {}\n  fn f(&self) { self.NAME(); T::NAME(self); }\n}\n"},
        {"a.rs": "struct NAME {\n}\nfn f() -> NAME { NAME {} }\n"},
        CPP | {"b.cpp": "int x = util::NAME() + ::util::NAME();\n"},
        {"a.c": "int NAME(void) {\n  return 1;\n}\n", "b.cpp": "int x = ::NAME();\n"},
        {"a.cpp": "struct T {\n  int NAME() { return 1; }\n  int f() { return this->NAME(); }\n};\n"},
        JAVA | {"B.java": "import com.shop.util.NAME;\nclass B { Object f = () -> NAME.class; }\n"},
        {"A.java": "class A {\n  static void NAME() {}\n  void f() { A.NAME(); Runnable r = A::NAME; }\n}\n"},
        {"a.cs": "namespace Shop.Util;\nclass NAME {\n}\n", "b.cs": "class B { Shop.Util.NAME x; }\n"},
        PHP | {"b.php": "<?php\necho $a . NAME() . \\App\\Util\\NAME();\n"},
        {"a.php": "<?php\nclass A {\n  function NAME() {}\n  function f() { $this->NAME(); static::NAME(); }\n}\n"},
        {"a.rb": "module Util\n  def self.NAME\n  end\nend\nUtil.NAME\n"},
        {"a.sh": "NAME() {\n  :\n}\nNAME\n"},
        import_in_python("class A:\n    first = NAME\n    total = NAME\n    last = total"),
        import_in_python("class A:\n    total: int\n    first = NAME"),
        import_in_python("x = [total for total in NAME() for y in total]"),
        import_in_python("def f():\n    [(total := x) for x in [1]]\n    return total"),
        import_in_python("def f(total=NAME):\n    def g():\n        global NAME\n        return NAME(total=1)"),
        import_in_python("def f():\n    from total import x\n    import y.total\n    return NAME()"),
        import_in_python("match 1:\n    case A(total=1) | A.total:\n        NAME()"),
        import_in_python("__all__ = ['x'] + ['NAME']\n__all__.extend(['NAME'])"),
        PYTHON | {"b.py": "def f():\n  from a import NAME\n  def g():\n    nonlocal NAME\n    NAME = 1\n"},
        define_in_typescript("function f(c = NAME) { if (c) { var total = 2 } return total }"),
        define_in_typescript("function f() { for (var total of []) {} return total }"),
        define_in_typescript("function f() { for (NAME of []) {} ({ a: NAME } = {}) }"),
        define_in_typescript("function f(c) { switch (c) { case 1: let total } return NAME }"),
        define_in_typescript("function f(g: (total: number) => void) { return NAME }"),
    ],
)
def test_a_rename_changes_exactly_the_references(tools, project, files):
    result, texts = rename_in_files(tools, project, files, "total")
    assert texts == substitute_name(files, "renamed"), result.text


@pytest.mark.parametrize(
    ("name", "files", "reason"),
    [
        ("Open", GO | {"b.go": 'package b\nimport "os"\nvar f = os.Open\n'}, "os.Open at b.go:3"),
        ("ReadFile", GO | {"b.go": 'package b\nimport "os"\nvar f = os.ReadFile\n'}, "os.ReadFile"),
        ("Open", GO | {"b.go": 'package b\nimport "other.org/store"\nvar f = store.Open\n'}, "store.Open"),
        ("ReadFile", {"a.go": 'package a\nimport "os"\nfunc (t T) NAME() { os.ReadFile() }\n'}, "os.ReadFile"),
        ("len", RUST | {"b.rs": "fn f() { util.len(); }\n"}, "util.len"),
        ("is_empty", RUST | {"b.rs": "fn f() { assert!(v.is_empty()); }\n"}, "v.is_empty"),
        ("max", RUST | {"b.rs": "use std::cmp::{max, min};\n"}, "std::cmp::max"),
        ("max", CPP | {"b.cpp": "int x = std::max<int>(1, 2);\n"}, "std::max"),
        ("len", {"a.c": "int NAME(struct s *p) {\n  return p->len;\n}\n"}, "p->len"),
        ("List", JAVA | {"B.java": "import java.util.List;\n"}, "java.util.List"),
        ("total", PHP | {"b.php": "<?php\n$a?->total();\n"}, "$a?->total"),
        ("size", {"a.rb": "def NAME\nend\nitems&.size\n"}, "items&.size"),
        (
            "total",
            PYTHON | {"b.py": "try:\n    from fast import total\nexcept ImportError:\n    from a import total\n"},
            "b.py:2",
        ),
        ("total", PYTHON | {"b.py": "def f():\n    from a import total\n    total = total()\n"}, "b.py:2"),
        ("total", import_in_python("class A:\n    if c:\n        total = 1\n    x = total"), "b.py:5"),
        ("total", import_in_python("class A:\n    total += 1"), "b.py:3"),
    ],
)
def test_an_ambiguous_use_prevents_the_rename(tools, project, name, files, reason):
    result, texts = rename_in_files(tools, project, files, name)
    assert texts == substitute_name(files, name)
    assert result.is_error and reason in result.text


def test_a_destructuring_assignment_keeps_its_key(tools, project):
    texts = rename_in_files(tools, project, {"a.js": "let NAME = () => 1;\n({ NAME } = other)\n"}, "total")[1]
    assert texts == {"a.js": "let renamed = () => 1;\n({ total: renamed } = other)\n"}
