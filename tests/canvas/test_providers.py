"""Providers and model roles in Settings."""

import httpx2
import pytest

from tests.canvas.settings_steps import (
    answer_confirmations,
    close_settings,
    open_settings,
    read_user_config,
    wait_for_question,
)
from tests.canvas.steps import click_button, click_link, expect, send_message
from tests.support.authorization import authorization  # noqa: F401


@pytest.mark.parametrize("is_pasted", [False, True])
def test_sign_in_and_out(user, start, open_tab, authorization, is_pasted):  # noqa: F811
    page = open_tab(start())
    click_link(page, "Settings")
    if is_pasted:
        page.evaluate("() => { window.open = () => null }")
    click_button(page, "Sign in")
    if is_pasted:
        response = httpx2.get(page.get_by_role("link", name="its own page").get_attribute("href"))
        page.get_by_label("Callback address").fill(response.headers["Location"])
        click_button(page, "Finish")
    expect(page.get_by_text("signed in")).to_be_visible()
    assert authorization.access_token not in page.content()
    assert user.run_scripted_turn().stdout.strip() == "Authorized."
    click_button(page, "Sign out")
    expect(page.get_by_text("signed out")).to_be_visible()


def test_a_removed_provider_is_named_and_its_messages_go_nowhere_else(user, start, open_tab):
    user.server.models = ["small", "big", "huge"]
    url = user.env.pop("LLM_API_BASE")
    providers = {"mine": {"api_base": url}, "next": {"api_base": url, "api_key": "the-next-key"}}
    user.write_user_config(providers=providers, designer_model="big")
    page = open_settings(open_tab(start()))
    remove_button = page.locator("#provider-mine").get_by_role("button", name="Remove")
    answer_confirmations(page, accept=False)
    remove_button.click()
    assert "mine" in wait_for_question(page) and read_user_config(user)["providers"] == providers
    answer_confirmations(page, accept=True)
    remove_button.dblclick()
    expect(page.locator("#provider-mine")).to_have_count(0)
    close_settings(page)
    send_message(page, "hello")
    expect(page.locator("body")).to_contain_text("There is no provider mine")
    assert not user.server.requests and read_user_config(user)["providers"] == {"next": providers["next"]}


def test_a_model_that_resembles_an_ollama_tag_does_not_outlive_its_provider(user, start):
    user.server.models = ["7b", "fake"]
    user.write_user_config(providers={"mine": {"api_base": user.server.url}}, node_model="mine:7b")
    canvas = start()

    def post_action(action, **data):
        return httpx2.post(f"{canvas.origin}/do/{action}?token={canvas.token}", data=data).json().get("error")

    assert "node_model is mine:7b" in post_action("remove_provider", name="mine")
    assert not post_action("save_roles") and not post_action("choose_model", model="mine:7b")
    assert not post_action("remove_provider", name="mine")
    assert "There is no provider mine" in post_action("send", text="hello") and not user.server.requests


def test_a_repeated_removal_has_no_effect(user, start):
    user.write_user_config(providers={"mine": {"api_base": user.server.url}}, mcp_servers={"toy": {"command": "true"}})
    canvas = start()
    for action, data in [("remove_provider", {"name": "mine"}), ("remove_server", {"server": "toy"})] * 2:
        assert httpx2.post(f"{canvas.origin}/do/{action}?token={canvas.token}", data=data).is_success
    assert read_user_config(user) == {"providers": {}, "mcp_servers": {}}
