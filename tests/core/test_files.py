"""Images and PDFs, from the user's hand to a model's request."""

import base64
import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pypdf
import pytest
from matplotlib.figure import Figure
from PIL import Image

import cascade_nb
from cascade_nb import Agent, CascadeError, File, Model, Reply, ScriptedModel, Usage, tool
from cascade_nb.core import content
from cascade_nb.testing import call
from tests.support import documents


def encoded(image, format="PNG", **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def square(colour, side=40):
    return Image.new("RGB", (side, side), colour)


def photo(width, height):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return encoded(Image.fromarray(noise), "JPEG", quality=90)


def pdf(pages=1, password=None):
    writer, data = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password)
    writer.write(data)
    return data.getvalue()


def as_sent(file):
    return Image.open(io.BytesIO(file.scaled().data))


class Colours(Model):
    """Reads the middle pixel of each picture that it is sent."""

    label, price, version = "colours", (2, 10), "1"
    asked = 0

    async def complete(self, request, context):
        self.asked += 1
        images = [as_sent(file) for message in request.messages for file in message.files]
        middles = [image.getpixel((image.width // 2, image.height // 2)) for image in images]
        return Reply(str(middles), usage=Usage(100, 5))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: photo(300, 300)[:5000], "is damaged"),
        (lambda: encoded(square("red"))[:60], "is damaged"),
        (lambda: b"name,age\n", "is not a PDF or an image"),
        (lambda: b"", "is not a PDF or an image"),
        (lambda: pdf()[:200], "is damaged"),
        (lambda: pdf(password="secret"), "is encrypted"),
        (lambda: pdf(101), "has 101 pages"),
        (lambda: bytes(content.MOST_BYTES + 1), "is over 50 MB"),
        (lambda: encoded(Image.new("1", (10_000, 10_000))), "over 80 megapixels"),
        (lambda: encoded(Image.new("1", (20_000, 20_000))), "over 80 megapixels"),
        (
            lambda: encoded(square("red"), "TIFF", save_all=True, append_images=[square(0)]),
            "frames",
        ),
        (lambda: "missing.png", "missing.png cannot be read"),
        (lambda: "https://example.com/a.png", "web address"),
        (lambda: 5, "not a int"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused_with_its_cause(make, cause):
    with pytest.raises(CascadeError, match=cause):
        File(make())


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"])
def test_each_format_arrives_as_the_same_picture_whatever_its_name(format, tmp_path):
    (path := tmp_path / "Фото 1.PNG").write_bytes(encoded(square("red"), format))
    assert as_sent(File(path)).getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=4)


def test_a_phone_photo_is_upright_and_leaves_its_metadata_behind():
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "taken at home"
    file = File(encoded(Image.new("RGB", (60, 20)), "JPEG", exif=exif))
    assert (file.width, file.height) == as_sent(file).size == (20, 60)
    assert b"at home" in file.data and b"at home" not in file.scaled().data


def test_transparency_cmyk_and_16_bits_keep_what_a_viewer_shows():
    assert as_sent(File(Image.new("RGBA", (4, 4)))).getpixel((0, 0)) == (255, 255, 255)
    assert as_sent(File(Image.new("CMYK", (4, 4), (255, 0, 0, 0)))).getpixel((0, 0))[0] == 0
    ramp = Image.fromarray(np.array([[1000, 2000, 3000]], dtype=np.uint16))
    sent = as_sent(File(encoded(ramp)))
    assert [sent.getpixel((x, 0))[0] for x in range(3)] == pytest.approx([0, 127, 255], abs=1)


async def test_a_file_that_changes_is_neither_sent_nor_replayed_under_its_old_key(tmp_path):
    (path := tmp_path / "a.png").write_bytes(encoded(square("red")))
    file, agent = File(path), Agent(model=Colours(), replay=True)
    rows = pd.DataFrame({"photo": [file, square("red")]})
    await agent.run(["Colour?", file])
    await agent.map(rows, "Colour of {photo}?")
    path.write_bytes(encoded(square("blue")))
    with pytest.raises(CascadeError, match="has changed"):
        file.scaled()
    with pytest.raises(CascadeError, match="has changed"):
        await agent.run(["Colour?", file])
    with pytest.warns(RuntimeWarning):
        labels = await agent.map(rows, "Colour of {photo}?")
    assert "has changed" in labels.error[0] and labels.output[1] == "[(255, 0, 0)]"


def test_a_heic_photo_is_sent_as_a_jpeg():
    file = File(documents.SAMPLES / "red.heic")
    assert file.scaled().media_type == "image/jpeg" and as_sent(file).size == (96, 64)
    assert as_sent(file).getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=4)


def test_a_tiff_of_two_pages_is_refused_from_pil_too_until_a_page_is_chosen():
    data = encoded(square("red"), "TIFF", save_all=True, append_images=[square("blue")])
    with pytest.raises(CascadeError, match="several frames or pages"):
        File(tiff := Image.open(io.BytesIO(data)))
    assert as_sent(File(tiff.copy())).getpixel((0, 0)) == (255, 0, 0)
    tiff.seek(1)
    assert as_sent(File(tiff)).getpixel((0, 0)) == (0, 0, 255)


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-256"])
async def test_a_pdf_that_only_forbids_printing_is_sent_without_its_encryption(server, algorithm):
    locks = {"user_password": "", "owner_password": "x", "permissions_flag": 0}
    file = File(documents.pdf("The rent is 900.", algorithm=algorithm, **locks))
    await Agent(model=server.model("messages")).run(["The rent?", file])
    block = server.asked[0].body["messages"][0]["content"][1]
    sent = pypdf.PdfReader(io.BytesIO(base64.b64decode(block["source"]["data"])))
    assert not sent.is_encrypted and "The rent is 900." in sent.pages[0].extract_text()


async def test_a_10_mb_photo_fits_ten_cents_and_stays_out_of_the_store(tmp_path):
    file, model = File(photo(4000, 3000)), Colours()
    assert len(file.data) > 10_000_000 and max(as_sent(file).size) <= 1568
    agent = Agent(model=model, replay="store.sqlite")
    with cascade_nb.run(budget=0.10):
        first = await agent.run(["What is this?", file])
        again = await agent.run(["What is this?", File(file.data)])
    assert (first.status, again.replayed, model.asked) == ("completed", True, 1)
    with closing(sqlite3.connect("store.sqlite")) as db:
        assert db.execute("SELECT sum(length(value)) FROM entries").fetchone()[0] < 5000


async def test_each_row_of_a_column_of_images_gets_its_own_answer():
    rows = pd.DataFrame({"photo": [square("red"), File(encoded(square("blue"))), square("red")]})
    labels = await Agent(model=Colours(), replay=True).map(rows, "Colour of {photo}?")
    assert list(labels.output) == ["[(255, 0, 0)]", "[(0, 0, 255)]", "[(255, 0, 0)]"]


async def test_text_and_files_keep_their_order_and_content_stays_text():
    model, first, second = ScriptedModel(["Yes."]), File(square("red")), File(pdf())
    await Agent(model=model).run(["Is", first, "in", second])
    [message] = model.requests[0].messages
    assert message.parts == ("Is", first, "in", second)
    assert message.content == "Is\n\n[image]\n\nin\n\n[PDF]"


@pytest.mark.parametrize("vision", [False, True])
async def test_a_tools_figure_reaches_the_model_only_with_vision(vision):
    @tool
    def chart():
        figure = Figure()
        figure.subplots().set_title("Sales")
        return figure

    model = ScriptedModel([call("chart"), "Seen."])
    await Agent(model=model, tools=[chart], vision=vision).run("Draw")
    result = model.requests[1].messages[-1]
    assert result.content.startswith("A figure was shown to the user (Sales).")
    assert len(result.files) == vision


async def test_a_model_that_cannot_see_refuses_before_anything_is_spent():
    model = Colours()
    model.vision = False
    with pytest.raises(CascadeError, match="colours cannot see"):
        await Agent(model=model).run(["What is this?", square("red")])
    with pytest.raises(CascadeError, match="colours cannot see"):
        await Agent(model=model, vision=True).run("Plot it.")
    assert model.asked == 0
