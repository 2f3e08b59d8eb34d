"""The `/memory` and `/watch` commands."""

from orchestrator.config.preferences import update_preferences
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.text import format_count
from orchestrator.repl.commands.command import Context
from orchestrator.repl.render.styled_text import DIM
from orchestrator.retrieval.embedder import can_run, describe_requirement, is_downloaded
from orchestrator.workspace.threads import run_in_thread

WATCH_ARGUMENTS = ("on", "off", "status", "flush", "mode auto", "mode batch")


async def show_memory(ctx: Context, argument: str) -> None:
    index, model = ctx.controller.index, ctx.controller.settings.embedding_model
    if argument == "vectors":
        await ctx.embedding_download.fetch_model()
    elif argument:
        raise UsageError("Type /memory, or /memory vectors to download the embedding model.")
    await index.refresh_index()
    file_count, symbol_count, embedded_count = await run_in_thread(index.engine.get_counts)
    if not model:
        vectors = "off, since embedding_model is null"
    elif not can_run(model):
        vectors = f"none, since {model} needs {describe_requirement(model)}"
    elif await run_in_thread(lambda: is_downloaded(model)):
        vectors = f"{format_count(embedded_count, 'file')}, by {model}"
    else:
        vectors = f"none, since {model} is not downloaded: /memory vectors fetches it"
    fields = {
        "files": f"{file_count:,}" + (", and still indexing" if ctx.background.tasks.is_indexing else ""),
        "symbols": f"{symbol_count:,}",
        "vectors": vectors,
        "visited": format_count(len(ctx.controller.session.seen_digests), "file"),
        "updated": ctx.background.tasks.watch_method,
        "stored in": str(index.directory),
    }
    ctx.ui.show_table([((name, DIM), value) for name, value in fields.items()])


async def run_watch_command(ctx: Context, argument: str) -> None:
    background, tasks = ctx.background, ctx.background.tasks
    match argument.split():
        case ["on" | "off" as state]:
            tasks.is_reporting = state == "on"
            tasks.feed.clear_changes()
            update_preferences(watch_enabled=tasks.is_reporting)
        case ["mode", "auto" | "batch" as mode]:
            background.watch_mode = mode
            update_preferences(watch_mode=mode)
        case ["flush"]:
            if not await background.report_changes():
                ctx.ui.show_note("No change is waiting.")
            return
        case [] | ["status"]:
            pass
        case _:
            raise UsageError(f"/watch takes one of: {', '.join(WATCH_ARGUMENTS)}.")
    timing = "at once" if background.watch_mode == "auto" else "with your next message"
    if background.watch_mode == "auto" and ctx.controller.running_job_count:
        timing = "with your next message while a background job runs"
    pending = format_count(len(tasks.feed.get_pending_changes()), "change")
    enabled_message = f"Watching {tasks.watch_method}: changes are reported to the model {timing}. {pending} waiting."
    ctx.ui.show_note(
        enabled_message
        if tasks.is_reporting
        else f"Changes are not reported to the model. The mode is {background.watch_mode}."
    )


def list_watch_arguments(ctx: Context, prefix: str) -> tuple[str, ...]:
    return WATCH_ARGUMENTS
