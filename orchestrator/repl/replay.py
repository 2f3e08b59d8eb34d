"""Print a stored session in the REPL's format."""

from collections.abc import Sequence

from orchestrator.protocol.messages import Message
from orchestrator.repl.render.styled_text import Painter
from orchestrator.repl.render.transcript import Transcript
from orchestrator.runtime.event_replay import convert_to_events


def print_messages(messages: Sequence[Message], *, verbose: bool) -> None:
    transcript = Transcript(Painter())
    transcript.verbose = verbose
    for event in convert_to_events(messages):
        transcript(event)
        transcript.painter.print_lines(transcript.take_finished_lines())
