import pytest

from orchestrator.agent.recipes import find_recipes, load_recipe
from orchestrator.workspace.paths import Workspace
from tests.support.server import make_call, strip_overview

RECIPE = {
    "system": "Speak {{ tone }}.",
    "messages": [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Ready."}],
    "user": "About {{file}}:",
    "prompt": "Find {{count}} faults.",
    "variables": {"tone": "plainly", "count": 3},
}


def test_every_field_is_applied_and_persists_after_resume(user):
    user.write(".minillm/recipes/check.json", RECIPE)
    messages = user.run("--recipe", "check", "--var", "file={{tone}}=x", stdin="piped").requests[0]["messages"]
    assert messages[0]["content"].endswith("Speak plainly.")
    assert [strip_overview(each["content"]) for each in messages[1:]] == [
        "Ready?",
        "Ready.",
        "About {{tone}}=x:\n\nFind 3 faults.\n\npiped",
    ]
    later = user.run("--recipe", "check", "--var", "file=b", "--var", "tone=softly", "-c").requests[0]["messages"]
    assert later[:4] == messages and {"role": "user", "content": "Speak softly."} in later


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (RECIPE, ["check"], "value for file"),
        (RECIPE, ["check", "--var", "fiel=a"], "Did you mean file?"),
        (RECIPE, ["check", "--var", "file"], "KEY=VALUE"),
        (RECIPE, ["chekc"], "Did you mean check?"),
        ('{"prompt": ', ["check"], "line 1"),
        ({"prompt": ["a"]}, ["check"], "prompt"),
        ({"promt": "a"}, ["check"], "Did you mean prompt?"),
        ({"title": "a"}, ["check"], "none of"),
        ({"system": "a"}, ["check"], "-p"),
    ],
)
def test_an_invalid_recipe_is_reported_and_creates_no_session(user, content, arguments, cause):
    user.write(".minillm/recipes/check.json", content)
    run = user.run("--recipe", *arguments)
    assert run.code == 2 and cause in run.stderr and not list(user.home.rglob("*.jsonl"))


def test_a_shadowed_recipe_causes_a_warning(user):
    user.write(".minillm/recipes/review.json", {"prompt": "Mine."})
    run = user.run("--recipe", "review")
    assert "hides" in run.stderr and "Mine." in run.requests_json


def test_bundled_recipes_have_a_description_and_a_prompt(home, project):
    recipes = [load_recipe(paths[0]) for paths in find_recipes(Workspace(project)).values()]
    assert len(recipes) >= 4 and all(recipe.description and recipe.initial_prompt for recipe in recipes)


def test_a_skill_is_listed_and_loaded_on_use(user):
    skill = "\ufeff---\r\nname: release\r\ndescription: >\r\n  Cut a\r\n  release\r\n---\r\nTag it first.\r\n"
    user.write(user.home / ".agents/skills/any/SKILL.md", skill)
    run = user.run_scripted_turn(make_call("load_skill", name="release"), flags=[])
    system = run.requests[0]["messages"][0]["content"]
    assert (
        "- release: Cut a release" in system and "Tag it" not in system and run.results[0].startswith("Tag it first.")
    )
