"""`File`: an image or a PDF, as a part of a message."""

import hashlib
import io
import math
import os
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cascade_nb.core.pdf import LockedPdf, open_pdf, page_text
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import WorkflowConfigurationError

if TYPE_CHECKING:
    from PIL.Image import Image

PDF = "application/pdf"
MOST_BYTES = 50 * 2**20
MOST_PDF_BYTES = 20 * 2**20
MOST_PAGES = 100
MOST_PIXELS = 80_000_000
#: The size that an image is scaled to fit, where a model names none.
LONGEST_SIDE, AREA = 1568, 1_150_000
_LARGEST_PNG = 2**20
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"mif1")
_PHOTOS = ("JPEG", "MPO", "HEIF")  # A phone's photo may hold a depth map as a second frame.
_QUARTER_TURNS = (5, 6, 7, 8)
_ORIENTATION = 0x0112


class Picture(NamedTuple):
    media_type: str
    data: bytes
    width: int
    height: int


class File:
    """An image or a PDF to send to a model, in a prompt or in a column.

    It is checked at once. One made from a path holds no more than the path, so a column of them
    takes little memory, and using it after the file has changed is an error.

    Args:
        source: A path, the file's bytes or a PIL image.

    Example:
        ```python
        from PIL import Image

        from cascade_nb import File

        photo = File(Image.new("RGB", (4000, 3000), "teal"))
        assert photo.size_within() == (1238, 928)
        ```
    """

    media_type = "image/png"
    width = height = pages = 0

    def __init__(self, source: "str | os.PathLike[str] | bytes | Image") -> None:
        from PIL.Image import Image

        self.name = Path(source).name if isinstance(source, str | os.PathLike) else ""
        self._source: Path | bytes | Image
        if isinstance(source, Image):
            self._source = source
            self.digest = self._reading(self._check_pixels, source)
            return
        if isinstance(source, bytes | bytearray):
            self._source = bytes(source)
        elif isinstance(source, str | os.PathLike):
            if str(source).startswith(("http://", "https://")):
                raise self._refusal("is a web address. Download it first")
            self._source = Path(source).expanduser().absolute()
        else:
            raise WorkflowConfigurationError(
                f"File takes a path, bytes or a PIL image, not a {type(source).__name__}."
            )
        data = self._read(self._source)
        self.digest = hashlib.sha256(data).hexdigest()
        self._reading(self._check_pdf if b"%PDF-" in data[:1024] else self._check_image, data)

    @property
    def is_pdf(self) -> bool:
        return self.media_type == PDF

    @property
    def data(self) -> bytes:
        """The bytes as they were given. To send an image, use `scaled`."""
        if not isinstance(self._source, Path | bytes):
            return _encoded(self._source, "PNG")
        return self._unchanged(self._source)

    def check_unchanged(self) -> None:
        """Raise if the file on disk is no longer the one that `digest` names."""
        if isinstance(self._source, Path):
            self._unchanged(self._source)

    def _unchanged(self, source: Path | bytes) -> bytes:
        data = self._read(source)
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise self._refusal("has changed since File read it. Make the File again")
        return data

    @cached_property
    def text_bytes(self) -> int:
        """The size of a PDF's text, which providers bill beside a picture of each page."""

        def measure(data: bytes) -> int:
            texts = map(page_text, open_pdf(data).pages)
            return sum(len(text.encode(errors="replace")) for text in texts)

        return self._reading(measure, self.data) if self.is_pdf else 0

    def size_within(self, longest_side: int = LONGEST_SIDE, area: int = AREA) -> tuple[int, int]:
        """The width and height that `scaled` gives."""
        width, height = self.width, self.height
        scale = min(1, longest_side / max(width, height), math.sqrt(area / (width * height)))
        return max(1, int(width * scale)), max(1, int(height * scale))

    def scaled(self, longest_side: int = LONGEST_SIDE, area: int = AREA) -> Picture:
        """The image upright, no larger than this, and without its metadata, such as a location."""
        from PIL import Image, ImageOps

        size = self.size_within(longest_side, area)
        image = self._source
        if isinstance(image, Path | bytes):
            image = self._open(self.data)
            image.draft(None, (max(size), max(size)))
        image = _as_rgb(ImageOps.exif_transpose(image)).resize(size, Image.Resampling.LANCZOS)
        image.info.clear()
        if self.media_type != "image/jpeg" and len(png := _encoded(image, "PNG")) <= _LARGEST_PNG:
            return Picture("image/png", png, *size)
        return Picture("image/jpeg", _encoded(image, "JPEG"), *size)

    def _open(self, data: bytes) -> "Image":
        from PIL import Image

        if data[4:8] != b"ftyp" or data[8:12] not in _HEIC_BRANDS or b"avif" in data[:32]:
            return Image.open(io.BytesIO(data), formats=_FORMATS)
        try:
            import pi_heif
        except ImportError:
            raise self._refusal("is a HEIC photo. To read it, run: pip install pi-heif") from None
        image: Image.Image = pi_heif.HeifImageFile(io.BytesIO(data))
        return image

    def _refusal(self, problem: str) -> WorkflowConfigurationError:
        return WorkflowConfigurationError(f"{one_line(self.name, 80) or 'The file'} {problem}.")

    def _read(self, source: Path | bytes) -> bytes:
        try:
            size = len(source) if isinstance(source, bytes) else source.stat().st_size
            if size > MOST_BYTES:
                raise self._refusal(f"is over {MOST_BYTES >> 20} MB. Send a smaller copy")
            return source if isinstance(source, bytes) else source.read_bytes()
        except OSError as error:
            raise self._refusal(f"cannot be read: {error.strerror}. Check the path") from None

    def _reading(self, read: Callable[[Any], Any], source: Any) -> Any:
        from PIL import Image, UnidentifiedImageError

        try:
            with warnings.catch_warnings(action="ignore"):
                return read(source)
        except WorkflowConfigurationError:
            raise
        except LockedPdf as error:
            raise self._refusal(str(error)) from None
        except Image.DecompressionBombError:
            raise self._too_many_pixels() from None
        except UnidentifiedImageError:
            kinds = ", ".join([*_FORMATS, "HEIC"])
            remedy = "Convert it, or get a document's text with read_documents"
            raise self._refusal(f"is not a PDF or an image ({kinds}). {remedy}") from None
        except Exception as error:  # Decoders raise many kinds.
            cause = one_line(str(error), 80)
            raise self._refusal(f"is damaged ({cause}). Save or download it again") from None

    def _too_many_pixels(self) -> WorkflowConfigurationError:
        return self._refusal(f"has over {MOST_PIXELS // 10**6} megapixels. Send a smaller copy")

    def _measure(self, image: "Image") -> None:
        if image.width * image.height > MOST_PIXELS:
            raise self._too_many_pixels()
        if not (image.width and image.height):
            raise self._refusal("has no pixels. Check how it was cropped")
        # A later frame was chosen on purpose, with seek().
        if (
            getattr(image, "is_animated", False)
            and image.format not in _PHOTOS
            and not image.tell()
        ):
            raise self._refusal(
                "has several frames or pages. Send each as an image (in PIL, its copy()), or a PDF"
            )
        is_turned = image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
        self.width, self.height = image.size[::-1] if is_turned else image.size

    def _check_pixels(self, image: "Image") -> str:
        self._measure(image)
        self._source = image = image.copy()
        about = image.mode, image.size, image.getpalette(), image.getexif().get(_ORIENTATION)
        return hashlib.sha256(repr(about).encode() + image.tobytes()).hexdigest()

    def _check_image(self, data: bytes) -> None:
        image = self._open(data)
        self._measure(image)
        is_photo = image.format in _PHOTOS
        self.media_type = "image/jpeg" if is_photo else f"image/{str(image.format).lower()}"
        image.draft(None, (64, 64))
        image.load()

    def _check_pdf(self, data: bytes) -> None:
        if len(data) > MOST_PDF_BYTES:
            raise self._refusal(f"is a PDF of over {MOST_PDF_BYTES >> 20} MB. Send it in parts")
        self.media_type, self.pages = PDF, len(open_pdf(data).pages)
        if not 1 <= self.pages <= MOST_PAGES:
            raise self._refusal(f"has {self.pages:,} pages. Send 1 to {MOST_PAGES} at a time")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        shape = f"PDF, {self.pages} pp." if self.is_pdf else f"{self.width} x {self.height} pixels"
        return f"<File {f'{self.name}, ' if self.name else ''}{shape}>"


Part = str | File


def _as_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Converting would clip 16 bits to white.
        image = image.convert("F")
        low, high = image.getextrema()
        image = image.point(lambda value: (value - low) * (255 / ((high - low) or 1)))  # type: ignore[operator]
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _encoded(image: "Image", format: str) -> bytes:
    data = io.BytesIO()
    image.save(data, format, quality=85)
    return data.getvalue()
