"""Size limits for undo. Above them, the `auto` profile requires approval."""

MAX_UNDO_FILE_BYTES = 25 * 2**20
MAX_UNDO_FILE_COUNT = 5000
