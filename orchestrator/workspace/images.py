"""Validate, orient and downscale images for a model."""

import base64
import io
import warnings
from pathlib import Path

import PIL.Image
import PIL.ImageOps

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.messages import Image
from orchestrator.workspace.text import MEGABYTE, format_size, read_limited_bytes

MAX_SIDE_PIXELS = 1568
MAX_PIXEL_COUNT = 80_000_000
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def load_image(file: Path, name: str, max_megabytes: float) -> tuple[Image, str]:
    return prepare_image(read_limited_bytes(file, name, max_megabytes * MEGABYTE), name, max_megabytes)


def prepare_image(data: bytes, name: str, max_megabytes: float) -> tuple[Image, str]:
    """Return the image as PNG or JPEG, which all vision servers accept, without metadata, and its dimensions."""
    if len(data) > (limit := max_megabytes * MEGABYTE):
        raise ToolError(f"{name} is {format_size(len(data))}, over the limit of {format_size(limit)}.")
    too_large = ToolError(f"{name} has more than the limit of {MAX_PIXEL_COUNT:,} pixels.")
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(data), formats=FORMATS) as bitmap:
            if bitmap.width * bitmap.height > MAX_PIXEL_COUNT:
                raise too_large
            return _convert_image(bitmap)
    except PIL.UnidentifiedImageError:
        raise ToolError(f"{name} is not an image in a known format ({', '.join(FORMATS)}).") from None
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ToolError(f"{name} is a corrupt image: {error}.") from None


def _convert_image(original: PIL.Image.Image) -> tuple[Image, str]:
    size = f"{original.width}x{original.height}"
    is_scaled = max(original.size) > MAX_SIDE_PIXELS
    image_format = "jpeg" if original.format in ("JPEG", "MPO") else "png"
    original.draft("RGB", (MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    bitmap = PIL.ImageOps.exif_transpose(original)
    if bitmap.mode.startswith("I;16"):  # Converting would clip every value above 255 to white.
        bitmap = bitmap.convert("I").point(lambda value: value / 256)
    bitmap = bitmap.convert("RGBA" if bitmap.has_transparency_data else "RGB")
    bitmap.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    bitmap.info.clear()
    bitmap.save(encoded := io.BytesIO(), image_format, quality=88)
    image = Image(f"image/{image_format}", base64.b64encode(encoded.getvalue()).decode())
    return image, f"{size}, scaled to {bitmap.width}x{bitmap.height}" if is_scaled else size
