"""llama-server, Ollama and a LiteLLM proxy, each started on a free port of loopback."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.kernel import ROOT, wait_for

TOOLS = ROOT / ".tools"
TEMPLATE = Path(__file__).with_name("tools.jinja")
OLLAMA_WINDOW = 2048
#: SmolLM2's own template drops tools. This is tools.jinja in Ollama's language.
OLLAMA_TEMPLATE = """<|im_start|>system
{{ .System }}
{{- $called := false }}{{ range .Messages }}{{ $called = eq .Role "tool" }}{{ end }}
{{- if and .Tools (not $called) }}You can call these functions:
{{ .Tools }}
To answer, reply with a call and nothing else, in this form:
<tool_call>
{"name": "function_name", "arguments": {"argument": "value"}}
</tool_call>{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "tool" }}<|im_start|>user
The function returned: {{ .Content }}
Now answer my question in one sentence.<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@contextmanager
def _serving(command, port, health, **environment):
    address = f"http://127.0.0.1:{port}"

    def is_ready():
        try:
            return httpx2.get(address + health, trust_env=False).is_success
        except httpx2.TransportError:
            assert process.poll() is None, f"{command[0]} ended."
            return False

    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            wait_for(is_ready, timeout=180)
            yield address
        finally:
            process.terminate()


def llama_server(weights, *options):
    port = _free_port()
    command = [os.environ.get("LLAMA_SERVER") or TOOLS / "bin" / "llama-server", "--model", weights]
    command += ["--host", "127.0.0.1", "--port", port, "--api-key", "key", *options]
    command += ["--threads", "1", "--ctx-size", "2048", "--parallel", "1"]
    return _serving(command, port, "/health")


@contextmanager
def ollama(weights, folder):
    port, program = _free_port(), TOOLS / "ollama" / "bin" / "ollama"
    settings = {"OLLAMA_HOST": f"127.0.0.1:{port}", "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    settings["OLLAMA_CONTEXT_LENGTH"] = str(OLLAMA_WINDOW)
    recipe = folder / "Modelfile"
    recipe.write_text(f'FROM {weights}\nPARAMETER num_thread 1\nTEMPLATE """{OLLAMA_TEMPLATE}"""')
    with _serving([program, "serve"], port, "/api/version", **settings) as address:
        create = [program, "create", "smollm2", "--file", recipe]
        subprocess.run(create, env=os.environ | settings, check=True, capture_output=True)
        yield address


def litellm(upstream, header, token, folder):
    """It takes its key from `header` alone."""
    port, file = _free_port(), folder / "litellm.yaml"
    model = {"model": "hosted_vllm/smollm2", "api_base": f"{upstream}/v1", "api_key": "key"}
    settings = {"model_list": [{"model_name": "ours", "litellm_params": model}]}
    settings["general_settings"] = {"master_key": token, "litellm_key_header_name": header}
    file.write_text(json.dumps(settings))
    command = [TOOLS / "litellm" / "bin" / "litellm", "--config", file]
    command += ["--host", "127.0.0.1", "--port", port]
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    return _serving(command, port, "/health/liveliness", **offline)
