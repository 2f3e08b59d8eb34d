"""The API through which the terminal and the canvas run, edit and design teams."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.events import Sink
from orchestrator.teams.graph import Team, check_code
from orchestrator.teams.identity import to_slug
from orchestrator.teams.run_log import Run
from orchestrator.teams.run_service import RunService
from orchestrator.teams.trash import TeamTrash

if TYPE_CHECKING:
    from orchestrator.agent.runner import AgentRunner
    from orchestrator.teams.designer import Designer


class EditConflictError(UsageError):
    pass


class TeamService(RunService):
    designer: "Designer | None" = None

    async def open_designer(self, name: str | None, emit: Sink, model: str | None = None) -> "Designer":
        """Open the team `name`, or a new one, in the designer. An example or bundle is imported first.

        `model` overrides the settings.
        """
        from orchestrator.teams.designer import Designer

        name = None if name is None else self.teams.import_if_missing(name)
        await self.host.start_engine()
        model = model or self.host.context.settings.designer_model or await self.host.get_default_model(None)
        self.close_designer()
        self.designer = Designer(self, name, model, emit)
        return self.designer

    def close_designer(self) -> None:
        if self.designer:
            self.designer.close()
            self.designer = None

    @cached_property
    def trash(self) -> TeamTrash:
        return TeamTrash(self.host.context.workspace)

    def delete_team(self, name: str) -> None:
        """Move the team `name` to the trash, and close its designer."""
        is_open = self.designer and self.designer.name == to_slug(name)
        self.trash.delete_team(name)
        if is_open:
            self.close_designer()

    async def continue_agent(self, run: Run, node: str, call: int | None, emit: Sink) -> "AgentRunner":
        """Resume a node's `ctx.agent` call (by default the last) as a chat. The caller must close its session."""
        from orchestrator.teams.agent_calls import resume_agent_call

        record = run.nodes[run.team.get_node(node).id]
        if not (calls := [each for each in record.agents if call in (None, each.call)]):
            call_numbers = ", ".join(str(each.call) for each in record.agents) or "none"
            raise UsageError(f"The node {node} made no such ctx.agent call. Its calls: {call_numbers}.")
        if record.status == "running" and calls[-1].call not in record.answers:
            raise UsageError(f"The ctx.agent call {calls[-1].call} is still running.")
        return await resume_agent_call(self.host, run, calls[-1], emit)

    def save_team(self, team: Team) -> None:
        self.teams.save_team(team)
        self.notify_edit(team.name)

    def save_code(self, name: str, node_id: str, code: str, *, expected: str | None) -> None:
        """Save a node's code. Raise EditConflictError if the stored code is not `expected`, unless that is None."""
        team = self.teams.load_team(name)
        node = team.get_node(node_id)
        check_code(replace(node, code=code))
        if expected is not None and node.code not in (expected, code):
            raise EditConflictError(f"The code of {node.name} has changed elsewhere since you opened it.")
        node.code = code
        self.save_team(team)

    async def close(self) -> None:
        await super().close()
        self.close_designer()
