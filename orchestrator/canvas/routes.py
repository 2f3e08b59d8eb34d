"""HTTP routes of the canvas."""

import asyncio
import json
import mimetypes
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from orchestrator.canvas.actions import ACTIONS
from orchestrator.canvas.auth import MAX_REQUEST_BYTES, AccessControl
from orchestrator.canvas.cache import POLL_INTERVAL_SECONDS
from orchestrator.canvas.credentials import is_same_secret
from orchestrator.canvas.files import HTML_SUFFIXES, VIEWABLE_IMAGE_SUFFIXES, resolve_viewable_file
from orchestrator.canvas.form_errors import get_error_details
from orchestrator.canvas.html_report import MAX_REPORT_BYTES, inline_resources
from orchestrator.canvas.idempotency import ActionResults
from orchestrator.canvas.settings import CALLBACK_PATH, SETTINGS_ACTIONS, finish_sign_in
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.team_actions import TEAM_ACTIONS
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.page import render_document, render_regions
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.teams.identity import to_slug
from orchestrator.teams.service import EditConflictError
from orchestrator.teams.team_store import to_bundle
from orchestrator.workspace.threads import run_in_thread

MIN_FRAME_SECONDS = 0.025
IDLE_TO_RENDER_RATIO = 2
"""Idle time per unit of render time, so that slow renders leave most of the CPU to running teams."""
_SANDBOX_CSP = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"


def create_app(state: CanvasState, access: AccessControl) -> Starlette:
    results = ActionResults()

    async def get_page(request: Request) -> Response:
        credentials = access.credentials
        if credentials.redeem_ticket(request.query_params.get("ticket", "")):
            return RedirectResponse("/?" + urlencode({"token": credentials.token}), 303)
        if credentials.is_authorized(request):
            response = HTMLResponse(render_document(render_regions(state, View.from_query(request.query_params))))
        else:  # After a reload, the script fills the empty page with the token that it has stored.
            response = HTMLResponse(render_document({}), 403)
        if access.obsolete_cookie in request.cookies:
            response.delete_cookie(access.obsolete_cookie)
        return response

    async def stream_changes(request: Request) -> Response:
        return StreamingResponse(
            _stream_changed_regions(state, View.from_query(request.query_params)), media_type="text/event-stream"
        )

    async def run_action(request: Request) -> Response:
        if not (action := (ACTIONS | TEAM_ACTIONS | SETTINGS_ACTIONS).get(request.path_params["name"])):
            raise UsageError(f"There is no action {request.path_params['name']}.")
        try:
            async with request.form(max_part_size=MAX_REQUEST_BYTES) as form:
                run = partial(action, state, View.from_query(request.query_params), form)
                return JSONResponse({"go": await results.run_once(request.headers.get("idempotency-key", ""), run)})
        finally:
            state.save_state()
            state.notify_change()

    async def get_drafts(request: Request) -> Response:
        return JSONResponse(state.drafts.value.fields)

    async def update_drafts(request: Request) -> Response:
        try:
            state.drafts.value.update_fields(msgspec.json.decode(await request.body(), type=dict[str, str | None]))
        except msgspec.DecodeError as error:
            raise UsageError(f"The drafts must be a JSON object of strings: {error}.") from None
        state.drafts.save_changes()
        return JSONResponse({})

    async def get_file(request: Request) -> Response:
        path = resolve_viewable_file(state.controller, request.query_params.get("path", ""))
        if path.suffix.lower() == ".pdf":  # Browsers block PDFs under a CSP sandbox and use their own.
            return FileResponse(
                path, headers={"Content-Security-Policy": "frame-ancestors 'self'"}, media_type="application/pdf"
            )
        if "report" in request.query_params and path.stat().st_size <= MAX_REPORT_BYTES:
            html = await run_in_thread(lambda: inline_resources(state.controller, state.sign_url, path))
            return HTMLResponse(html, headers={"Content-Security-Policy": _SANDBOX_CSP})
        is_rendered = path.suffix.lower() in (*VIEWABLE_IMAGE_SUFFIXES, *HTML_SUFFIXES)
        media_type = mimetypes.guess_type(path)[0] if is_rendered else "text/plain"
        return FileResponse(path, headers={"Content-Security-Policy": _SANDBOX_CSP}, media_type=media_type)

    async def get_value(request: Request) -> Response:
        query = request.query_params
        run = state.cache.get_run(query.get("run", ""))
        record = run.nodes[run.team.get_node(query.get("node", "")).id]
        values = {"inputs": record.inputs, "outputs": record.outputs}.get(
            query.get("side", ""), {"": "\n".join(record.logs)}
        )
        return PlainTextResponse(state.cache.format_value(values.get(query.get("port", ""))))

    async def export_team(request: Request) -> Response:
        team = state.cache.get_run(run).team if (run := request.query_params.get("run")) else state.team
        if not team:
            raise UsageError("No team is open.")
        name = to_slug(team.name).encode("ascii", "ignore").decode() or "team"
        return Response(to_bundle(team), headers={"Content-Disposition": f'attachment; filename="{name}.json"'})

    async def handle_oauth_callback(request: Request) -> Response:
        # The redirect from the authorization server has no token: the OAuth state authenticates it.
        expected_states = parse_qs(urlsplit(state.sign_in.url).query).get("state", []) if state.sign_in else []
        if not any(is_same_secret(request.query_params.get("state", ""), expected) for expected in expected_states):
            return PlainTextResponse("No sign-in with this state is in progress. Start one in Settings.", 403)
        await finish_sign_in(state, f"{state.origin}{request.url.path}?{request.url.query}")
        return RedirectResponse("/" + View().build_url(dialog="settings"), 303)

    async def handle_error(request: Request, error: Exception) -> Response:
        if request.method == "GET":
            return PlainTextResponse(describe_error(error), 404)
        reply = {"error": describe_error(error), "conflict": isinstance(error, EditConflictError)}
        return JSONResponse(reply | get_error_details(error), 400)

    routes = [
        Route("/", get_page),
        Route("/changes", stream_changes),
        Route("/do/{name}", run_action, methods=["POST"]),
        Route("/drafts", get_drafts),
        Route("/drafts", update_drafts, methods=["POST"]),
        Route("/file", get_file),
        Route("/value", get_value),
        Route("/export", export_team),
        Route(CALLBACK_PATH, handle_oauth_callback),
        Route(CALLBACK_PATH + "/{issuer}", handle_oauth_callback),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return Starlette(routes=routes, exception_handlers={OrchestratorError: handle_error, OSError: handle_error})


async def _stream_changed_regions(state: CanvasState, view: View) -> AsyncIterator[str]:
    """Yield server-sent events: all regions first, then only changed ones. A reconnect resends all regions."""
    sent: dict[str, str] = {}
    yield "retry: 500\n\n"
    while not state.is_closing:
        start_time = time.thread_time()
        change_event, rendered = state.get_change_event(), render_regions(state, view)
        delay = max(MIN_FRAME_SECONDS, IDLE_TO_RENDER_RATIO * (time.thread_time() - start_time))
        if updates := {name: html for name, html in rendered.items() if sent.get(name) != html}:
            yield f"data: {json.dumps(updates)}\n\n"
        sent = rendered
        await asyncio.sleep(delay)
        with suppress(TimeoutError):
            await asyncio.wait_for(change_event.wait(), POLL_INTERVAL_SECONDS)
