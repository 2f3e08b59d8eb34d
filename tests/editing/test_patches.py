def apply_patch(tools, body):
    result = tools("apply_patch", patch=f"*** Begin Patch\n{body}*** End Patch\n")
    assert not result.is_error, result.text


def test_an_anchor_does_not_match_a_longer_name(tools, user):
    file = user.write("a.py", "def get_all():\n    return 0\n\ndef get():\n    return 0\n")
    apply_patch(tools, "*** Update File: a.py\n@@ def get\n-    return 0\n+    return 1\n")
    assert file.read_text() == "def get_all():\n    return 0\n\ndef get():\n    return 1\n"


def test_empty_lines_between_sections_are_not_content(tools, user):
    file = user.write("old", "a\nb\n")
    apply_patch(tools, "*** Add File: new\n+x\n\n+y\n\n*** Update File: old\n\n@@\n-a\n+c\n\n")
    assert (file.read_text(), (user.project / "new").read_text()) == ("c\nb\n", "x\n\ny\n")


def test_a_trailing_empty_line_is_context_where_it_matches(tools, user):
    file = user.write("old", "a\na\n\nb\n")
    apply_patch(tools, "*** Update File: old\n-a\n+c\n\n")
    assert file.read_text() == "a\nc\n\nb\n"
