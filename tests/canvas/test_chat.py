"""The chat pane during a turn."""

import json

import PIL.Image

from tests.canvas.steps import (
    click_button,
    click_link,
    expect,
    import_team,
    make_stalled_reply,
    send_message,
    start_run,
)
from tests.support.server import make_call, make_reply
from tests.support.teams import make_node
from tests.support.user import wait_until

DISPATCH_FILE_EVENT = """([kind, name, ...types]) => {
  const data = new DataTransfer();
  data.items.add(new File([`words of ${name}`], name));
  for (const type of types) data.setData(type, "copied text");
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  return document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


DISTANCE_FROM_END = "scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight"


def test_a_message_steers_the_running_turn(user, start, open_tab):
    user.server.script = [make_stalled_reply(user)]
    page = open_tab(start())
    send_message(page, "first")
    expect(page.locator("#live")).to_contain_text("Half a thought")
    send_message(page, "second")
    expect(page.locator(".waiting")).to_have_text("second")
    user.server.released.set()
    expect(page.locator("#content :is(.said, .prose)")).to_have_text(
        ["first", "Half a thought, and the rest.", "second", "done"]
    )


def test_a_tool_card_shows_invisible_characters_as_escapes(user, start, open_tab):
    import_team(user, make_node("a"))
    user.server.script = [make_call("view_node_details", node="left\u202eright")]
    page = open_tab(start())
    send_message(page, "go")
    expect(page.locator("#content .card pre:nth-of-type(2)")).to_contain_text("left\\u202eright")


def test_a_slow_request_is_sent_once_and_preserves_new_input(start, open_tab):
    page, pending_routes = open_tab(start()), []
    page.route("**/do/send*", lambda route: pending_routes.append(route))
    send_message(page, "first")
    page.keyboard.press("Enter")
    page.keyboard.type("next")
    assert len(pending_routes) == 1
    pending_routes[0].continue_()
    expect(page.get_by_label("Message")).to_have_value("next")


def test_the_model_and_effort_are_switched_and_switched_back(user, start, open_tab):
    user.server.models = ["fake", "other"]
    page = open_tab(start())
    for turn, (model, effort) in enumerate([("other", "high"), ("fake", "")], 1):
        for label, value in (("Model", model), ("Reasoning effort", effort)):
            with page.expect_response("**/do/choose_model*"):
                page.get_by_label(label, exact=True).select_option(value)
            expect(page.get_by_label(label, exact=True).locator("[selected]")).to_have_attribute("value", value)
        send_message(page, "hello")
        expect(page.locator("#content .prose")).to_have_count(turn)
        request = user.server.requests[-1]
        assert (request["model"], request.get("reasoning_effort", "")) == (model, effort)


def test_a_sub_agent_is_watched_live_and_then_continued(user, start, open_tab):
    import_team(user, make_node("asks", "return {'v': ctx.agent(prompt='ponder', label='thinker')['content']}"))
    user.server.script = [make_stalled_reply(user)]
    page = open_tab(start())
    start_run(page, "1")
    click_link(page, "asks, running")
    wait_until(
        lambda: (
            "Half a thought" in next(user.home.rglob("agents/1.jsonl")).read_text()
            if user.server.stalled.is_set()
            else False
        )
    )
    page.get_by_text("Watch →").click()
    expect(page.locator("#live")).to_contain_text("Half a thought")
    expect(page.locator(".said")).to_have_text("ponder")
    expect(page.locator(".reply")).to_have_count(1)
    expect(page.get_by_label("Message")).to_have_count(0)
    user.server.released.set()
    expect(page.locator(".node.success")).to_have_count(1)
    send_message(page, "more")
    expect(page.locator("#content .prose")).to_have_text(["Half a thought, and the rest.", "done"])


def test_a_long_chat_keeps_its_pages_and_its_scroll_position(user, start, open_tab):
    user.write("a.txt", "text")
    steps = [make_reply(f"Step {n}.") + make_call("add_node", name=f"n{n}", description="") for n in range(31)]
    user.server.script = [*steps, make_reply("a.b " * 60 + "See a.txt")]
    page = open_tab(start())
    send_message(page, "begin")
    expect(page.locator("#content .path")).to_have_text("a.txt")
    expect(page.locator(".said")).to_have_count(0)
    expect(page.locator("#content .reply")).to_have_count(30)
    page.evaluate("scroller.scrollTop = 0")
    first_reply = page.locator("#" + page.locator(".reply").first.get_attribute("id"))
    top = first_reply.bounding_box()["y"]
    click_link(page, "Show earlier messages")
    expect(page.locator(".said")).to_have_text("begin")
    assert abs(first_reply.bounding_box()["y"] - top) < 2
    click_link(page, "a.txt")
    expect(page.locator(".viewed")).to_have_text("text")
    expect(page.locator(".said")).to_have_text("begin")

    click_link(page, "Close")
    expect(page.locator("dialog")).to_have_count(0)
    PIL.Image.new("RGB", (600, 600)).save(user.home / "tall.png")
    user.server.script = [make_stalled_reply(user)]
    page.locator(".composer [type=file]").set_input_files(user.home / "tall.png")
    send_message(page, text := " ".join(f"word{number}" for number in range(1000)))
    expect(page.locator(".attached img")).to_have_js_property("naturalWidth", 600)
    user.server.released.set()
    expect(page.locator("#content .prose").last).to_contain_text("the rest")
    expect(page.locator(".said").last).to_have_text(text)
    wait_until(lambda: page.evaluate(DISTANCE_FROM_END) < 2)


def test_attachments_can_be_dropped_pasted_and_removed(user, start, open_tab):
    page = open_tab(start())
    for each in (["drop", "a.txt"], ["paste", "b.txt"], ["drop", "c.txt"]):
        page.evaluate(DISPATCH_FILE_EVENT, each)
    page.evaluate(DISPATCH_FILE_EVENT, ["paste", "picture.png", "text/plain", "text/html"])
    click_button(page, "Remove c.txt")
    expect(page.locator(".chosen button")).to_have_count(2)
    send_message(page, "see")
    expect(page.locator("#content .prose")).to_have_text("done")
    sent = json.dumps(user.server.requests[0])
    assert "words of a.txt" in sent and "words of b.txt" in sent and "c.txt" not in sent

    click_link(page, "Workspace")
    expect(page.locator(".composer")).to_have_count(0)
    is_default_allowed = page.evaluate(DISPATCH_FILE_EVENT, ["drop", "a.txt"])
    assert not is_default_allowed
