"""The symbol tools, through the real executor and gate."""

import subprocess
import sys

import pytest

from tests.support.server import make_call

PRICES = '''__all__ = ["total"]


def total(items):
    """Return the total."""
    return sum(items)


class Cart:
    def weigh(self, total=total):
        return total([1])

    def get(self):
        return self.weigh()
'''


def write_files(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(text.encode())


@pytest.fixture
def shop(project):
    write_files(project, {"shop/__init__.py": "from .prices import *\n", "shop/prices.py": PRICES})
    return project


def test_read_symbol_numbers_one_method(tools, shop):
    assert tools("read_symbol", name="Cart.get").text == "shop/prices.py:13\n13\t    def get(self):\n" + (
        "14\t        return self.weigh()"
    )


@pytest.mark.parametrize(
    ("path", "source"),
    [("a.c", "int total(int a)\n{\n    return 7;\n}\n"), ("a.ts", "class A {\n  total(\n  ) { return 7; }\n}\n")],
)
def test_read_symbol_finds_a_definition_without_a_keyword(tools, project, path, source):
    write_files(project, {path: source})
    assert "return 7;" in tools("read_symbol", name="total").text


def test_an_ambiguous_name_lists_its_candidates_and_a_path_selects_one(tools, shop):
    write_files(shop, {"other.py": "def total():\n    return 0\n"})
    result = tools("rename_symbol", name="total", new_name="add_up")
    assert result.is_error and "other.py:1" in result.text and "shop/prices.py:4" in result.text
    assert not tools("rename_symbol", name="total", new_name="add_up", path="other.py").is_error
    assert (shop / "shop/prices.py").read_text() == PRICES and "add_up" in (shop / "other.py").read_text()


def test_replace_symbol_indents_a_method_and_keeps_line_endings(tools, project):
    write_files(project, {"a.py": "class A:\r\n    def f(self):\r\n        return 1\r\n\r\nx = 1\r\n"})
    tools("replace_symbol", name="f", new_source="def f(self):\n    return 2\n")
    assert (project / "a.py").read_bytes() == b"class A:\r\n    def f(self):\r\n        return 2\r\n\r\nx = 1\r\n"


@pytest.mark.parametrize(
    "source",
    [
        "from shop import NAME\nprint(NAME([1]))",
        "from shop import *\nprint(f'{NAME([1])}')",
        "from shop.prices import NAME as add\ntotal = 1\nprint(add([total]))",
        "import shop.prices\nprint(shop.prices.NAME([1]), shop.NAME([1]))",
        "from shop import prices as p\nprint(p.NAME([1]), dict(total=1), 'total')  # total",
        "def f():\n    from shop import NAME\n    return NAME([1])\nf()",
        "from shop import NAME\ndef f(total):\n    return total\nf(NAME([total for total in [1]]))",
        "from shop import NAME\nclass A:\n    total = 1\n    def f(self):\n        return NAME([self.total])\nA().f()",
        "from shop import NAME\ndef f(x):\n    match x:\n        case NAME():\n            return NAME",
        "from shop import NAME\ndef f(a: 'NAME', b: list['NAME'] = 'total') -> \"dict[str, NAME] | None\": ...",
        "from typing import *\nfrom shop import NAME\na: Literal['total']\nb: Annotated['NAME', 'total']",
        "import collections\nprint(collections.Counter().total())",
    ],
)
def test_a_python_rename_changes_exactly_the_references(tools, shop, source):
    write_files(shop, {"main.py": source.replace("NAME", "total")})
    assert not tools("rename_symbol", name="total", new_name="add_up", path="shop").is_error
    assert (shop / "main.py").read_text() == source.replace("NAME", "add_up")
    assert "total=add_up):\n        return total([1])" in (shop / "shop/prices.py").read_text()
    subprocess.run([sys.executable, "main.py"], cwd=shop, check=True, capture_output=True)


@pytest.mark.parametrize(
    "files",
    [
        {
            "lib.js": "function NAME() {}\nmodule.exports = { NAME }\n",
            "main.js": "const { NAME } = require('./lib')\nconst lib = require('./lib.js')\n"
            "NAME(lib.NAME, require('./lib').NAME, { total: 1 }.total, (total) => total)\n",
        },
        {
            "src/lib.ts": "export const NAME = (): number => 1\n",
            "src/index.ts": "export * from './lib'\n",
            "src/alias.ts": "import { NAME as sum } from './lib.js'\nexport { NAME as add } from './lib'\n",
            "main.ts": "import { NAME } from './src'\nimport * as all from './src/index'\n"
            "for (const total of [1]) total\nlet x: typeof NAME = all.NAME\n"
            "let y: typeof import('./src/lib').NAME\n",
            "other.ts": "import { total } from 'lib'\ntotal()\n",
        },
        {
            "shop/package.json": '{"name": "@acme/shop"}',
            "shop/src/lib.ts": "export const NAME = (): number => 1\n",
            "shop/src/barrel.ts": "export * from './lib.js'\n",
            "shop/src/index.ts": "import * as all from './barrel'\nexport { all }\nexport * as api from './lib'\n",
            "main.ts": "import { all, api } from '@acme/shop'\nimport { NAME } from '@acme/shop/barrel'\n"
            "NAME(all.NAME, api.NAME)\n",
            "other.ts": "import { total } from '@acme/other/barrel'\ntotal()\n",
        },
    ],
)
def test_a_javascript_rename_follows_imports(tools, project, files):
    write_files(project, {name: text.replace("NAME", "total") for name, text in files.items()})
    assert not tools("rename_symbol", name="total", new_name="addUp").is_error
    assert {name: (project / name).read_text() for name in files} == {
        name: text.replace("NAME", "addUp") for name, text in files.items()
    }


def test_a_shorthand_property_keeps_its_key(tools, project):
    write_files(project, {"a.js": "const total = () => 1\nconst all = { total }\nall.total()\n"})
    tools("rename_symbol", name="total", new_name="sum")
    assert (project / "a.js").read_text() == "const sum = () => 1\nconst all = { total: sum }\nall.total()\n"


def test_a_method_is_renamed_where_it_is_used(tools, shop):
    tools("rename_symbol", name="weigh", new_name="measure")
    assert (shop / "shop/prices.py").read_text() == PRICES.replace("weigh", "measure")


@pytest.mark.parametrize(
    ("name", "new_name", "reason"),
    [("total", "items", "already used"), ("total", "class", "identifier"), ("get", "fetch", "is unknown")],
)
def test_an_unsafe_rename_changes_nothing(tools, shop, name, new_name, reason):
    write_files(shop, {"main.py": "options = {}\noptions.get(1)\n"})
    assert reason in tools("rename_symbol", name=name, new_name=new_name).text
    assert (shop / "shop/prices.py").read_text() == PRICES


def test_a_read_only_file_prevents_the_whole_rename(tools, shop):
    write_files(shop, {"shop/use.py": "from shop import total\n"})
    (shop / "shop/use.py").chmod(0o444)
    assert tools("rename_symbol", name="total", new_name="add_up").is_error
    assert (shop / "shop/prices.py").read_text() == PRICES


def test_a_denied_file_is_neither_listed_nor_left_broken(user, shop):
    write_files(shop, {"private/use.py": "from shop import total\n"})
    user.write_user_config(deny=["read_file(private)"])
    calls = [make_call("find_references", name="total"), make_call("rename_symbol", name="total", new_name="add_up")]
    run = user.run_scripted_turn(*calls, flags=["--yolo"])
    references, rename = (each["content"] for each in run.requests[-1]["messages"] if each["role"] == "tool")
    assert "shop/prices.py:10" in references and "private" not in references and "denied" in rename


def test_moving_a_file_names_its_importers(tools, shop):
    write_files(shop, {"a.py": "import os\nfrom shop import prices\n", "b.py": "import prices\n"})
    text = tools("move_file", source="shop/prices.py", destination="shop/costs.py").text
    assert text.endswith("2 files: a.py:2, shop/__init__.py:1")


def test_importers_are_found_in_any_statement_form_but_not_in_strings(tools, project):
    sources = {
        "shop/__init__.py": "",
        "shop/prices.py": "",
        "continued.py": "from shop import cart, \\\r\n    prices\r\n",
        "docstring.py": '"""Usage:\nimport shop.prices\n"""\n',
        "late.py": "# from (\ndef run():\n    if True:\n        import shop.prices\n    else:\n        pass\n",
        "parenthesized.py": "from shop import (\n    cart,  # :)\n    prices,\n)\n",
        "unrelated.py": "from shop import old_prices\nprices = 1\n",
    }
    write_files(project, sources)
    text = tools("move_file", source="shop/prices.py", destination="shop/costs.py").text
    assert text.endswith("3 files: continued.py:2, late.py:4, parenthesized.py:3")


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.js", "const first = 1, total = 2\n"),
        ("a.js", "function total() {\n} run()\n"),
        ("a.ts", "class A { total() { return 1 } }\n"),
        ("a.py", "total = 1; other = 2\n"),
    ],
)
def test_replace_symbol_refuses_a_line_that_holds_other_code(tools, project, path, source):
    write_files(project, {path: source})
    result = tools("replace_symbol", name="total", new_source="total = 3")
    assert "shares a line" in result.text and (project / path).read_text() == source


def test_a_rename_follows_a_wildcard_import_in_any_module(tools, shop):
    write_files(shop, {"base.py": "from shop.prices import *\n", "main.py": "from base import total\n"})
    tools("rename_symbol", name="total", new_name="add_up")
    assert (shop / "main.py").read_text() == "from base import add_up\n"


def test_a_rename_lists_a_file_that_is_too_large_to_parse(tools, shop):
    write_files(shop, {"large.py": "from shop import total\n" + "#" * 2**20})
    assert "Check large.py" in tools("rename_symbol", name="total", new_name="add_up").text


def test_a_special_method_is_not_renamed(tools, project):
    write_files(project, {"a.py": "class A:\n    def __len__(self):\n        return 1\n"})
    assert "special name" in tools("rename_symbol", name="__len__", new_name="get_size").text


def test_a_new_name_may_not_shadow_one_in_a_wildcard_importer(tools, shop):
    write_files(shop, {"main.py": "from shop import *\nprint(max([1]))\n"})
    assert "already used at main.py:2" in tools("rename_symbol", name="total", new_name="max").text


def test_a_rename_that_would_miss_the_definition_is_refused(tools, project):
    write_files(project, {"a.ts": "namespace util {\n  export function getTotal() {}\n}\nutil.getTotal()\n"})
    assert "nested scope" in tools("rename_symbol", name="getTotal", new_name="addUp").text
