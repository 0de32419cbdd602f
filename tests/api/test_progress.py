import asyncio

import pytest

from cascade_nb import Agent, ProviderConfigurationError, ScriptedModel, events


class Downloading(ScriptedModel):
    failure = None

    async def prepare(self, context):
        for step in [("Fetching", 0), ("Fetching", 0.5), ("Fetching", 0.51), ("Converting", 0.5)]:
            context.emit(events.Progress(*step))
            await asyncio.sleep(0)
        if self.failure:
            raise self.failure


async def test_each_bar_has_its_own_line_even_if_it_is_never_seen_full(capsys):
    await Agent(model=Downloading(["Hello."])).run("Hi")
    lines = [line.split("\r")[-1] for line in capsys.readouterr().err.split("\n")]
    assert [line.split("|")[0] for line in lines] == ["Fetching:  51%", "Converting:  50%", ""]


async def test_a_failed_download_ends_its_line(capsys):
    model = Downloading(["Hello."])
    model.failure = ProviderConfigurationError("No room.")
    with pytest.raises(ProviderConfigurationError):
        await Agent(model=model).run("Hi")
    assert capsys.readouterr().err.endswith("|\n")
