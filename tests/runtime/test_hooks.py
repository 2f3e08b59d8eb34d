"""What hooks and the controller's input queue promise to the code that builds on them."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.prompts import Prompt
from orchestrator.tools.hooks import Accept, AgentHooks, Retry
from tests.support.server import make_call, make_reply, strip_overview


class RecordingHooks(AgentHooks):
    def __init__(self, name, log):
        self.name, self.log = name, log

    @asynccontextmanager
    async def around_tool_call(self, call):
        self.log.append(f"{self.name} enters {call.name}")
        yield
        self.log.append(f"{self.name} exits")

    async def after_tool_call(self, call, result):
        return replace(result, text=f"{result.text} +{self.name}")


@pytest.fixture
def controller(tools, server):
    tools.restart_controller(api_base=server.url, model="fake")
    return tools.controller


def get_contents(request):
    return [strip_overview(message.get("content")) for message in request["messages"][1:]]


def test_hooks_nest_amend_results_and_see_the_canonical_name(tools, server, controller):
    log = []
    tools.scope.hooks += [RecordingHooks("outer", log), RecordingHooks("inner", log)]
    server.script = [make_call("call_tool", name="shell", arguments={"command": "true"})]
    tools.loop.run(controller.submit_prompt(Prompt("go")))
    assert log == ["outer enters run_command", "inner enters run_command", "inner exits", "outer exits"]
    assert get_contents(server.requests[-1])[-1].endswith("+inner +outer")


def test_a_hook_adds_notes_and_rejects_an_answer(tools, server, controller):
    class ReviewHooks(AgentHooks):
        async def before_turn(self, message):
            return [UserMessage(f"context for {message.text}", note=True)]

        async def before_finish(self, answer):
            return Accept() if answer == "right" else Retry("That is wrong.")

    tools.scope.hooks.append(ReviewHooks())
    server.script = [make_reply("wrong"), make_reply("right")]
    assert tools.loop.run(controller.submit_prompt(Prompt("go"))).text == "right"
    assert "\n".join(get_contents(server.requests[-1])).split() == "context for go go wrong That is wrong.".split()


def test_a_sub_agent_has_the_hooks_of_its_checkout(tools, server, controller):
    log = []
    tools.scope.hooks.append(RecordingHooks("hook", log))
    server.script = [make_call("delegate", task="list"), make_call("list_directory", path="."), make_reply("listed")]
    tools.loop.run(controller.submit_prompt(Prompt("go")))
    assert "hook enters list_directory" in log


def test_prompts_run_in_order_and_an_interrupt_ends_only_the_running_one(tools, server, controller):
    server.script = [
        make_call("run_command", command="touch started; sleep 60"),
        make_reply("second"),
        make_reply("third"),
    ]

    async def submit_prompts():
        tasks = [asyncio.create_task(controller.submit_prompt(Prompt(text))) for text in "abc"]
        while not (tools.root / "started").exists():
            await asyncio.sleep(0.01)
        controller.interrupt_turn()
        return await asyncio.gather(*tasks, return_exceptions=True)

    first, second, third = tools.loop.run(submit_prompts())
    assert isinstance(first, asyncio.CancelledError) and (second.text, third.text) == ("second", "third")
