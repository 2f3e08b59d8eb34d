"""The command `Context` API, tested through a command added to the real table at start-up."""

import textwrap

from tests.support.server import strip_overview
from tests.support.terminal import ENTER, ESC, Terminal

PRELUDE = """
import asyncio
from orchestrator.protocol.prompts import Prompt
from orchestrator.repl.commands import COMMANDS, Command

async def probe(ctx, argument):
{body}

COMMANDS.__init__(*COMMANDS, Command("/probe", "Try something", probe, "[text]"))
"""


def create_terminal_with_command(user, body):
    module = user.write(user.home / "site/sitecustomize.py", PRELUDE.format(body=textwrap.indent(body, "    ")))
    return Terminal(user, PYTHONPATH=str(module.parent))


def test_an_unexpected_exception_is_reported_and_the_repl_continues(user):
    with create_terminal_with_command(user, "1 / 0") as terminal:
        terminal.enter_and_wait("/probe", "Unexpected ZeroDivisionError").enter_and_wait("go", "done")


def test_hidden_input_is_neither_echoed_nor_stored_in_history(user):
    body = "ctx.ui.print_lines(f'got {len(await ctx.ui.dialogs.ask_text(argument, hidden=True))}')"
    with create_terminal_with_command(user, body) as terminal:
        terminal.enter_line("/probe Key?")
        terminal.answer_dialog("plum")
        terminal.wait_for("› ****").send_keys(ENTER)
        terminal.wait_for("got 4")
        assert b"plum" not in terminal.raw
    assert "plum" not in (user.home / ".minillm/history.jsonl").read_text()


def test_a_command_can_reconfigure_the_controller_and_start_a_turn(user, server):
    body = "await ctx.reload_configuration(ctx.controller.launch)\nawait ctx.run_turn(Prompt('unseen ' + argument))"
    with create_terminal_with_command(user, body) as terminal:
        terminal.enter_and_wait("first", "done").enter_line("/probe words")
        terminal.wait_until(lambda: terminal.text.count("done") == 2)
        assert "unseen" not in terminal.text
    assert [strip_overview(message["content"]) for message in server.requests[-1]["messages"][1:]] == ["unseen words"]


def test_interrupting_a_command_restores_queued_messages_to_the_draft(user, server):
    with create_terminal_with_command(user, "await asyncio.sleep(60)") as terminal:
        terminal.enter_line("/probe")
        terminal.wait_for("Working").enter_line("later")
        terminal.wait_for("↳ later").send_keys(ESC)
        terminal.wait_until(lambda: terminal.cursor_row == "› later")
    assert not server.requests
