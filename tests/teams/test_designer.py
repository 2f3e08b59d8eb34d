import json
import re

from orchestrator.protocol.messages import UserMessage
from tests.support.server import make_call, make_reply
from tests.support.teams import make_bundle, make_node
from tests.support.terminal import ENTER, ESC, Terminal

PORTS = [{"name": "v"}]
AGENT_CODE = "def run(inputs, ctx):\n    return {'v': ctx.agent(prompt=inputs['v'])['content']}\n"
BROKEN_CODE, FIXED_CODE = (
    f"def run(inputs, ctx):\n    return {{'v': inputs['v'].{method}()}}\n" for method in ("uper", "upper")
)


def make_design_calls(second_node_code=BROKEN_CODE):
    return (
        make_call("add_node", name="ask")
        + make_call("add_node", name="shout")
        + make_call("configure_node", node="ask", code=AGENT_CODE, inputs=PORTS, outputs=PORTS)
        + make_call("configure_node", node="shout", code=second_node_code, inputs=PORTS, outputs=PORTS)
        + make_call("add_edge", from_node="ask", from_output="v", to_node="shout", to_input="v")
        + make_call("set_input_node", node="ask")
        + make_call("set_output_node", node="shout")
        + make_call("rename_project", name="Loud answers")
    )


def view_last_run(request):
    return make_call("view_run", run=json.loads(request["messages"][-1]["content"])["run"], node="shout")


def get_tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_team_is_built_run_inspected_and_repaired_in_the_repl(user):
    user.write_user_config(
        designer_model="architect", designer_instructions="Prefer short nodes.", background_index=False
    )
    run = make_call("run_workflow", inputs={"v": "hello"})
    repair = make_call("configure_node", node="shout", code=FIXED_CODE)
    user.server.script = [
        make_design_calls(),
        run,
        make_reply("quiet words"),
        view_last_run,
        repair,
        run,
        make_reply("quiet words"),
        view_last_run,
        make_reply("Ready."),
    ]
    with Terminal(user, rows=80) as terminal:
        terminal.wait_for_prompt().enter_line("/team answer loudly")
        terminal.wait_for("orchestrator team run Loud-answers").answer_dialog("s")
        terminal.wait_for("Ready.").wait_for("v <- ask.v").wait_for_prompt()
        last = user.server.requests[-1]
        *_, failed, trace, _, succeeded, outputs = get_tool_results(last)
        assert "uper" in failed and "line 2" in trace and "QUIET" not in succeeded and "QUIET WORDS" in outputs
        assert (
            last["model"] == "architect"
            and len(last["tools"]) == 16
            and "short nodes" in last["messages"][0]["content"]
        )
        assert (user.project / ".minillm/teams/Loud-answers/shout.py").read_text() == FIXED_CODE

        terminal.enter_and_wait('/team run {"v": "again"}', "DONE")
        terminal.enter_line(f"/team chat {re.findall(r'Run (.+): success', terminal.text)[-1]} ask")
        terminal.wait_for("To the agent of ask").send_keys("and why?" + ENTER)
        terminal.wait_until(
            lambda: "and why?" in json.dumps(user.server.requests[-1]) and "To the agent" in terminal.text
        )
        terminal.send_keys(ESC)
    assert [message["content"] for message in user.server.requests[-1]["messages"]] == ["again", "done", "and why?"]


def run_designer_turn(tools, server, *script, name=None):
    async def run_turn():
        designer = tools.controller.teams.designer or await tools.controller.teams.open_designer(
            name, tools.events.append
        )
        await designer.runner.run_turn(UserMessage("go"))

    server.script = list(script)
    tools.loop.run(run_turn())
    return get_tool_results(server.requests[-1])


def test_invalid_or_unapproved_designer_calls_change_nothing(tools, server):
    tools.restart_controller(api_base=server.url, model="fake", yolo=False)
    invalid_calls = [
        make_call("add_edge", from_node="shout", from_output="v", to_node="ask", to_input="v"),
        make_call("configure_node", node="ask", code="def run(:"),
        make_call("run_command", command="touch x"),
        make_call("run_workflow", inputs={"v": "x"}),
    ]
    cycle, syntax, unknown_tool, unapproved = run_designer_turn(tools, server, make_design_calls(), *invalid_calls)[-4:]
    assert "cycle" in cycle and "line 1" in syntax and "no tool" in unknown_tool and "Refused" in unapproved
    team = tools.controller.teams.teams.load_team("Loud-answers")
    assert len(team.edges) == 1 and team.get_node("ask").code == AGENT_CODE
    tools.scope.gate.plan_mode = True
    assert "plan mode" in run_designer_turn(tools, server, make_call("clean_canvas"))[-1]


def test_an_out_of_range_option_leaves_the_team_loadable(tools, server):
    tools.restart_controller(api_base=server.url, model="fake")
    calls = [make_call("configure_node", node="ask", **option) for option in ({"timeout": 0}, {"retries": -1})]
    timeout, retries = run_designer_turn(tools, server, make_design_calls(), *calls)[-2:]
    assert "timeout` must be" in timeout and "retries` must be" in retries
    assert tools.controller.teams.teams.load_team("Loud-answers").get_node("ask").timeout is None


def test_the_users_own_edits_are_never_lost(tools, server, user):
    user.run("team", "import", user.write("b.json", make_bundle([make_node("a"), make_node("b")])))
    tools.restart_controller(api_base=server.url, model="fake")
    run_designer_turn(tools, server, make_call("view_node_details", node="a"), name="sample")
    user.write(".minillm/teams/sample/a.py", "def run(inputs, ctx):\n    return {'mine': 1}\n")
    assert "not seen" in run_designer_turn(tools, server, make_call("configure_node", node="a", code=FIXED_CODE))[-1]
    run_designer_turn(tools, server, make_call("rename_node", node="a", new_name="c"), make_call("clean_canvas"))
    assert not list(user.project.rglob("*.py")) and any("mine" in path.read_text() for path in user.home.rglob("*c.py"))
