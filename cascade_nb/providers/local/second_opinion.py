"""Whether SmolLM3 would call a tool under its own chat template, with no worked example.

That prompt is slower to read and leans to a call, so it only settles a doubt.
"""

from cascade_nb.core.messages import Request
from cascade_nb.providers.local.known_tools import DATA_TOOLS, PYTHON_TOOL
from cascade_nb.providers.local.turns import NO_THOUGHTS, inert, turns_of
from cascade_nb.values.quote import SEARCH_TOOL

#: The token that a call starts with.
CALLING = "<tool_call>"

# These are the words that the model was trained on.
_TEMPLATE = """\
<|im_start|>system
## Metadata

Knowledge Cutoff Date: June 2025
Reasoning Mode: /no_think

## Custom Instructions

{system}

### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{tools}
</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>

<|im_end|>
<|im_start|>user
{question}<|im_end|>
<|im_start|>assistant
"""
_PERSONA = "You are a helpful AI assistant named SmolLM, trained by Hugging Face."
#: In characters. More would take half a minute to read.
_LONGEST = 5000
_OWN_TOOLS = {*DATA_TOOLS, PYTHON_TOOL, SEARCH_TOOL}


def prompt(request: Request) -> str | None:
    """None unless the question opens a conversation, and all the tools are the user's own."""
    turn, *later = turns_of(request.messages)
    if later or any(tool.name in _OWN_TOOLS for tool in request.tools):
        return None
    tools = "\n".join(str(tool.as_json()) for tool in request.tools)
    parts = {"system": request.system or _PERSONA, "tools": tools, "question": turn.question}
    text = _TEMPLATE.format_map({name: inert(part) for name, part in parts.items()}) + NO_THOUGHTS
    return text if len(text) <= _LONGEST else None
