"""The model dialects: pure codecs between each provider's wire protocol and the neutral form."""

from tripup.protocols.anthropic import Anthropic
from tripup.protocols.azure import AzureChat, AzureResponses
from tripup.protocols.base import Dialect
from tripup.protocols.bedrock import Bedrock
from tripup.protocols.bedrock_anthropic import BedrockAnthropic
from tripup.protocols.gemini import Gemini
from tripup.protocols.interactions import GeminiInteractions
from tripup.protocols.loose_json import Json
from tripup.protocols.ollama import Ollama
from tripup.protocols.openai_chat import OpenAIChat
from tripup.protocols.openai_responses import OpenAIResponses

__all__ = ["DIALECTS", "Dialect", "detect"]

# Azure comes first, because OpenAI's dialects match its requests too.
_ALL = (
    AzureChat(),
    AzureResponses(),
    OpenAIChat(),
    OpenAIResponses(),
    Anthropic(),
    Gemini(),
    GeminiInteractions(),
    Bedrock(),
    BedrockAnthropic(),
    Ollama(),
)
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in _ALL}


def detect(path: str, body: Json) -> Dialect | None:
    """Returns the dialect in which this POST asks a model for a reply, or None if it is no model call."""
    if not isinstance(body, dict):
        return None
    for dialect in _ALL:
        if dialect.matches(path, body):
            return dialect
    return None
