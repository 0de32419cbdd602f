"""A bundled model whose words are scripted."""

import math
from types import SimpleNamespace

import pytest

from cascade_nb import Agent, ModelConfig, events
from cascade_nb.core.messages import Usage
from cascade_nb.providers.local import acts, attempt, provider, steps
from cascade_nb.providers.local.completion import Completion


@pytest.fixture
def scripted(monkeypatch):
    """Runs a question on a script. Text is what the model writes, and a dict is its chances.

    `changing` has the starts of the requests and tools that the model judges to change something.
    A list stands for text too, as tokens that each have the chances of their place.
    """

    async def nothing(*_):
        pass

    async def server(*_):
        return SimpleNamespace(judged={})

    def token(chances):
        top = [{"token": word, "logprob": math.log(p)} for word, p in chances.items()]
        return top[0] | {"top_logprobs": top}

    async def run(question, *script, tools, size="3b", changing=(), approve=None, **options):
        script = list(script)

        async def generate(server, prompt, on_text=None, **settings):
            if acts.is_prompt(prompt):
                changes = prompt.rpartition("\n")[2].startswith(changing)
                return Completion("", [token({" change" if changes else " read": 1})], Usage(9, 1))
            run.prompts.append(prompt)
            if isinstance(next_up := script.pop(0), dict):
                assert settings["n_predict"] == 1, prompt[-200:]
                return Completion("", [token(next_up)], Usage(9, 1))
            if isinstance(next_up, list):
                tokens = [token(one if isinstance(one, dict) else {one: 1}) for one in next_up]
                return Completion("".join(one["token"] for one in tokens), tokens, Usage(9, 1))
            stop = next((one for one in settings.get("stop", ()) if one in next_up), "")
            text = next_up.partition(stop)[0] if stop else next_up
            if on_text:
                on_text(text)
            return Completion(text, [{"token": text, "logprob": -2}], Usage(9, 1), stop=stop)

        run.prompts.clear()
        monkeypatch.setattr(attempt, "generate", generate)
        seen = []
        result = await Agent(model=ModelConfig(size, "local"), tools=tools, approve=approve).run(
            question, on_event=seen.append, **options
        )
        assert script == []
        assert "".join(e.text for e in seen if isinstance(e, events.TextDelta)) == result.content
        return result

    run.prompts = []
    monkeypatch.setattr(provider, "running_server", server)
    monkeypatch.setattr(steps, "load_opening", nothing)
    return run
