"""A list of result rows, bounded by the tool output limit."""

NOTE_RESERVE_CHARS = 450


class BoundedList:
    def __init__(self, output_limit: int, max_rows: int | None = None) -> None:
        self.rows: list[str] = []
        self.is_truncated = False
        self._remaining_chars = output_limit - NOTE_RESERVE_CHARS
        self._max_rows = max_rows

    def add_row(self, row: str) -> bool:
        """Append `row` and return True, or return False if it exceeds a limit. The first row is always accepted."""
        self._remaining_chars -= len(row) + 1
        self.is_truncated = bool(self.rows) and (self._remaining_chars < 0 or len(self.rows) == self._max_rows)
        if not self.is_truncated:
            self.rows.append(row)
        return not self.is_truncated

    def format_text(self, empty_message: str, advice: str, *notes: str) -> str:
        """Join the rows (or `empty_message`), `advice` if the list is truncated, and the non-empty `notes`."""
        truncation_note = f"Only the first {len(self.rows):,} are shown. {advice}" if self.is_truncated else ""
        return "\n".join(
            [*(self.rows or [empty_message]), *(f"[{note}]" for note in (truncation_note, *notes) if note)]
        )
