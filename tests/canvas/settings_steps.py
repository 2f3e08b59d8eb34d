"""Interactions with the Settings dialog."""

import json

from tests.canvas.steps import click_button, click_link, expect
from tests.support.user import wait_until


def read_user_config(user):
    return json.loads((user.home / ".minillm/config.json").read_text())


def open_settings(page):
    click_link(page, "Settings")
    expect(page.locator("dialog")).to_be_visible()
    return page


def close_settings(page):
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


def answer_confirmations(page, *, accept):
    """Answer every `confirm` call from now on, and record its question for `wait_for_question`."""
    page.evaluate(
        "(accept) => { window.questions = []; window.confirm = (text) => (questions.push(text), accept) }", accept
    )


def wait_for_question(page):
    return wait_until(lambda: page.evaluate("questions.shift()"))


def submit_form(page, action, button, **fields):
    """Fill the form of `action`, submit it, and wait for the first response."""
    form = page.locator(f"[data-do={action}]")
    expect(page.locator("dialog")).to_be_visible()  # is_visible does not wait, and the click would close an open form.
    if not form.is_visible():
        page.locator(f"#adder-{action} summary").click()
    for name, value in fields.items():
        control = form.locator(f"[name={name}]")
        control.set_checked(value) if isinstance(value, bool) else control.fill(value)
    with page.expect_response(f"**/do/{action}*"):
        click_button(page, button)
    return form


def save_provider(page, **fields):
    return submit_form(page, "save_provider", "Save provider", **fields)


def save_roles(page, **fields):
    return submit_form(page, "save_roles", "Save", **fields)


def add_server(page, name, config):
    return submit_form(page, "save_server", "Add", name=name, config=json.dumps(config))


def wait_until_saved(form):
    expect(form.locator("[name=name]")).to_have_value("")
