import os
import shutil

import pytest

from tests.support import user as user_module
from tests.support.server import make_call


@pytest.mark.parametrize("has_ripgrep", [True, False])
def test_searches_and_listings_report_unreadable_paths(user, tmp_path, monkeypatch, has_ripgrep):
    if os.geteuid() == 0:  # Without capabilities, file modes apply to root too.
        setpriv = shutil.which("setpriv") or pytest.skip("needs setpriv")
        script = f'#!/bin/sh\nexec {setpriv} --bounding-set=-all --inh-caps=-all {user_module.COMMAND} "$@"\n'
        user.write(tmp_path / "command", script).chmod(0o755)
        monkeypatch.setattr(user_module, "COMMAND", str(tmp_path / "command"))
    if not has_ripgrep:
        user.env["PATH"] = str(tmp_path)
    user.write("readable.txt", "needle\n")
    user.write("locked.txt", "needle\n").chmod(0)
    user.write("closed/a.txt", "needle\n").parent.chmod(0)
    user.write("names_only/b.txt", "needle\n").parent.chmod(0o444)
    search, find, listing, tree = user.run_scripted_turn(
        make_call("search_files", pattern="needle"),
        make_call("find_files", pattern="a.txt"),
        make_call("list_directory", path="names_only"),
        make_call("tree"),
    ).results
    assert search.startswith("readable.txt:1:needle\n[Could not read 3 paths")
    assert all(name in search for name in ("locked.txt", "closed", "names_only/b.txt"))
    assert find.endswith("incomplete: closed]")
    assert listing == "b.txt [Permission denied]"
    assert "closed/\n  [Permission denied]" in tree
