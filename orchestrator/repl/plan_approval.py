"""Recognize a finished plan, and ask the user whether to implement it."""

import re

from orchestrator.protocol.prompts import Prompt
from orchestrator.repl.external_programs import edit_text
from orchestrator.repl.interface import Interface
from orchestrator.runtime.controller import SessionController

APPROVAL_MESSAGE = "Approved. Implement it now."
EDITED_APPROVAL_MESSAGE = "Approved with my edits. Implement this version now:"
IMPLEMENT_HINT = "Plan mode is still on. /implement approves the last reply as the plan."
_STEP = r"(?m)^[ \t]*(?:[#* ]*\d+[.)、]|[-*•+] |#+ |\*\*)(.*)"
_LABEL = r"(?m)^[^\n.]{1,40}(?::\s|\uff1a)"
_QUESTION_MARK = r"[?\uff1f\u061f]"


def is_plan(request: str, reply: str) -> bool:
    """Return whether `reply` may propose work. Only structure and punctuation count, so any language works."""
    steps = re.findall(_STEP, reply)
    if steps:
        return 2 * sum(bool(re.search(_QUESTION_MARK, step)) for step in steps) < len(steps)
    return bool(re.search(_LABEL, reply)) and not re.search(_QUESTION_MARK, request)


async def ask_plan_approval(ui: Interface, controller: SessionController, plan: str) -> Prompt | None:
    """If the user approves `plan`, leave plan mode and return the prompt that starts the work."""
    options = [
        "Implement, with edits accepted",
        "Implement (approvals are off)" if controller.is_yolo else "Implement, with approvals",
        "Edit the plan in $EDITOR",
        "Keep planning",
    ]
    current_plan = plan
    ui.ring_bell()
    # Enter alone keeps planning, and a letter alone never approves, so type-ahead cannot start the work.
    while (
        choice := await ui.dialogs.ask_choice(
            "Implement this plan?", options, default=3, letters="ayek", enter_required="ay", closes_on_typing=True
        )
    ) == 2:
        edited_plan = (await edit_text(current_plan, ui.editor.external_environment) or "").strip()
        if edited_plan and edited_plan != current_plan.strip():
            ui.show_markdown(current_plan := edited_plan)
        else:
            ui.show_note("The plan is unchanged.")
    if choice not in (0, 1):
        if current_plan != plan:
            controller.add_note(f"The user edited your plan, and has not approved it yet:\n\n{current_plan}")
        ui.show_note(IMPLEMENT_HINT)
        return None
    controller.set_mode("accept_edits" if choice == 0 else "default")
    ui.show_note("Plan mode is off. Implementing the plan.")
    return Prompt(APPROVAL_MESSAGE if current_plan == plan else f"{EDITED_APPROVAL_MESSAGE}\n\n{current_plan}")
