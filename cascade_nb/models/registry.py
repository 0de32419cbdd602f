"""From what a user calls a model to a `Provider`."""

from importlib import import_module

from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import ModelConfig, parse_model
from cascade_nb.models.custom import CustomProvider, Model

ModelLike = str | ModelConfig | Model | Provider
#: Each is imported on first use.
_ADAPTERS = {
    "chat": ("models.wire.openai_chat", "ChatProvider"),
    "ollama": ("models.wire.ollama", "OllamaProvider"),
    "responses": ("models.wire.openai_responses", "ResponsesProvider"),
    "messages": ("models.wire.anthropic", "MessagesProvider"),
    "local": ("providers.local.provider", "LocalProvider"),
}


def provider_for(model: ModelLike) -> Provider:
    if isinstance(model, Provider):
        return model
    if isinstance(model, Model):
        return CustomProvider(model)
    config = parse_model(model) if isinstance(model, str) else model
    if not isinstance(config, ModelConfig):
        raise ProviderConfigurationError(
            f"A {type(model).__name__} is not a model. "
            "Pass a string such as 'openai/gpt-5-mini', a ModelConfig, an instance of a "
            "Model, or a list of them."
        )
    protocol = "ollama" if config.profile.cuts_prompts else config.preset.protocol
    module, name = _ADAPTERS[protocol]
    provider: Provider = getattr(import_module(f"cascade_nb.{module}"), name)(config)
    return provider
