"""From what a user calls a model to a `Provider`."""

from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ProviderConfigurationError
from cascade_nb.models.config import ModelConfig, parse_model
from cascade_nb.models.custom import CustomProvider, Model
from cascade_nb.models.wire.anthropic import MessagesProvider
from cascade_nb.models.wire.ollama import OllamaProvider
from cascade_nb.models.wire.openai_chat import ChatProvider
from cascade_nb.models.wire.openai_responses import ResponsesProvider

ModelLike = str | ModelConfig | Model | Provider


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
    match config.preset.protocol:
        case "chat":
            return (OllamaProvider if config.profile.cuts_prompts else ChatProvider)(config)
        case "responses":
            return ResponsesProvider(config)
        case "messages":
            return MessagesProvider(config)
        case "local":
            from cascade_nb.models.local.provider import LocalProvider

            return LocalProvider(config)
