"""Small PDFs and Word files, for tests and benchmarks of reading documents."""

import io
import zipfile
from pathlib import Path

import pypdf
from PIL import Image
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, StreamObject, TextStringObject

SAMPLES = Path(__file__).parents[1] / "toolkits" / "documents" / "samples"


def pdf_object(value):
    if isinstance(value, pypdf.generic.PdfObject):
        return value
    if isinstance(value, dict):
        return DictionaryObject({NameObject(f"/{k}"): pdf_object(v) for k, v in value.items()})
    if isinstance(value, list):
        return ArrayObject(map(pdf_object, value))
    return NameObject(value) if value.startswith("/") else TextStringObject(value)


def pdf_writer(*pages):
    writer = pypdf.PdfWriter()
    font = {"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Helvetica"}
    for text in pages:
        page, stream = writer.add_blank_page(612, 792), StreamObject()
        page[NameObject("/Resources")] = pdf_object({"Font": {"F": font}})
        lines = "".join(f"({line}) Tj T* " for line in text.splitlines())
        stream.set_data(f"BT /F 10 Tf 12 TL 50 750 Td {lines}ET".encode())
        page[NameObject("/Contents")] = writer._add_object(stream.flate_encode())
    return writer


def saved(writer):
    writer.write(data := io.BytesIO())
    return data.getvalue()


def pdf(*pages, **encryption):
    writer = pdf_writer(*pages)
    if encryption:
        writer.encrypt(**encryption)
    return saved(writer)


def scan(stamp=""):
    Image.new("1", (1240, 1754), 1).save(picture := io.BytesIO(), "PDF", resolution=150)
    writer = pdf_writer(stamp)
    writer.pages[0].merge_page(pypdf.PdfReader(picture).pages[0])
    return saved(writer)


def word(body):
    """LibreOffice's sample, with this XML as its body."""
    data = io.BytesIO()
    with (
        zipfile.ZipFile(SAMPLES / "libreoffice.docx") as sample,
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in sample.namelist():
            content = sample.read(name)
            if name == "word/document.xml":
                head = content[: content.index(b"<w:body>")]
                content = head + f"<w:body>{body}</w:body></w:document>".encode()
            copy.writestr(name, content)
    return data.getvalue()


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"
