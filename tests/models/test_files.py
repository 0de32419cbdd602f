"""Images and PDFs on the wire, through a server that decodes and bills them."""

import io
from random import Random

import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, File, ProviderConfigurationError, ProviderExecutionError, events
from cascade_nb.models.registry import provider_for
from tests.support.billing import Attached
from tests.support.server import Say, in_turn
from tests.support.services import PROFILES

SEEING = [rules for rules in PROFILES if rules.image]


def square(colour="red", size=(64, 48)):
    return Image.new("RGB", size, colour)


def pdf(pages=2):
    data = io.BytesIO()
    square().save(data, "PDF", save_all=True, append_images=[square()] * (pages - 1))
    return File(data.getvalue())


def draw(colour: str):
    return square(colour, (900, 900))


@pytest.mark.parametrize("rules", SEEING, ids=str)
async def test_images_in_a_prompt_and_in_results(server, rules):
    both = Say(calls=[("draw", {"colour": "blue"}), ("draw", {"colour": "lime"})])
    server.script = in_turn(both, "Three squares.")
    agent = Agent(model=server.hosted(rules), tools=[draw], vision=True)
    with cascade_nb.run(budget=2):
        result = await agent.run(["Compare", File(square()), "with others."])
    seen = [(file.role, file.image.getpixel((0, 0))) for file in server.asked[-1].files]
    assert seen == [("user", (255, 0, 0)), ("tool", (0, 0, 255)), ("tool", (0, 255, 0))]
    assert server.asked[-1].prompts == ["Compare", "with others."]
    assert (result.status, result.total_cost) == ("completed", float(server.bill))


@pytest.mark.parametrize("rules", PROFILES, ids=str)
async def test_a_pdf_is_sent_or_refused_for_nothing(server, rules):
    run = Agent(model=server.hosted(rules)).run(["Summarise", document := pdf()])
    if rules.pdf_part:
        await run
        assert [file.data for file in server.asked[-1].files] == [document.data]
    else:
        with pytest.raises(ProviderConfigurationError, match="nothing was sent"):
            await run
        assert server.asked == []


@pytest.mark.parametrize("rules", [rules for rules in PROFILES if not rules.image], ids=str)
async def test_a_model_that_cannot_see_refuses(server, rules):
    with pytest.raises(ProviderConfigurationError, match="cannot see"):
        await Agent(model=server.hosted(rules)).run(["What is this?", File(square())])
    assert server.asked == []


@pytest.mark.parametrize("rules", SEEING, ids=str)
def test_the_bound_covers_the_bill_at_any_shape(server, rules):
    provider, random = provider_for(server.hosted(rules)), Random(0)
    file = File(square())
    for _ in range(500):
        file.width, file.height = (int(2 ** random.uniform(0, 13)) for _ in range(2))
        assert provider.file_tokens(file) >= rules.image(*file.size_within())
    assert provider.file_tokens(pdf(3)) >= Attached("", "", b"", 0, pages=3).tokens(rules.image)


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "photo.jpg"
    Image.frombytes("RGB", (4000, 3000), Random(0).randbytes(36_000_000)).save(path, quality=93)
    assert path.stat().st_size > 10 * 2**20
    return File(path)


async def test_a_10_mb_photo_fits_ten_cents(server, api, photo, tmp_path):
    agent = Agent(model=server.model(api), replay=tmp_path / "store.sqlite")
    with cascade_nb.run(budget=0.10):
        result = await agent.run(["What is this?", photo])
    assert (result.status, server.asked[0].files[0].size) == ("completed", (1238, 928))
    assert sum(path.stat().st_size for path in tmp_path.glob("store.*")) < 100_000
    assert (await agent.run(["What is this?", photo])).replayed


async def test_old_pictures_are_left_out_to_fit_the_window(server, api):
    server.script = in_turn(*[Say(calls=[("draw", {"colour": "red"})])] * 3, "Done.")
    agent = Agent(model=server.model(api, context_window=4000), tools=[draw], vision=True)
    result = await agent.run("Draw")
    assert [len(asked.files) for asked in server.asked] == [0, 1, 2, 2]
    notices = [event.text for event in result.events if isinstance(event, events.Notice)]
    assert notices == [
        "Shortened the oldest 1 tool result, leaving out 1 picture, to fit the context window."
    ]


async def test_a_file_that_changes_once_the_run_has_begun_costs_nothing(server, tmp_path):
    square().save(path := tmp_path / "a.png")
    file = File(path)
    agent = Agent(model=server.model())
    with pytest.raises(ProviderExecutionError, match="has changed") as caught:
        await agent.run(["What is this?", file], on_event=lambda _: square("blue").save(path))
    assert (server.asked, caught.value.partial.total_cost) == ([], 0)
