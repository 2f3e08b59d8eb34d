"""Convert an uploaded image, PDF or text file to an Attachment."""

import io
import tempfile
from pathlib import Path

from orchestrator.canvas.files import IMAGE_SUFFIXES
from orchestrator.config.settings import Settings
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.prompts import Attachment
from orchestrator.workspace.text import TextFile, is_binary, to_display_text

MAX_ATTACHMENT_CHARS = 200_000


def read_attachment(name: str, data: bytes, settings: Settings) -> Attachment:
    if name.lower().endswith(IMAGE_SUFFIXES):
        from orchestrator.workspace.images import load_image

        with tempfile.TemporaryDirectory() as directory:
            (file := Path(directory, "image")).write_bytes(data)
            return Attachment(name, images=(load_image(file, name, settings.max_image_mb)[0],))
    if is_binary(data) and not data.startswith(b"%PDF-"):
        raise UsageError(f"{name} is a binary file. Attach text, an image or a PDF.")
    text = _extract_pdf_text(name, data) if data.startswith(b"%PDF-") else to_display_text(TextFile(data, name).text)
    if len(text) > MAX_ATTACHMENT_CHARS:
        raise UsageError(f"{name} exceeds the limit of {MAX_ATTACHMENT_CHARS:,} characters.")
    return Attachment(name, redact_credentials(text, settings.secrets))


def _extract_pdf_text(name: str, data: bytes) -> str:
    from pypdf import PdfReader

    text = ""
    try:
        for page in PdfReader(io.BytesIO(data)).pages:
            if len(text := f"{text}\n{page.extract_text()}") > MAX_ATTACHMENT_CHARS:
                break
    except Exception as error:  # A corrupt PDF can raise any exception.
        raise UsageError(f"{name} cannot be read as a PDF: {error}") from None
    if not text.strip():
        raise UsageError(f"{name} has no text in it. Attach its pages as images.")
    return text.strip()
