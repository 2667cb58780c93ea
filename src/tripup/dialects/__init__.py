"""Model dialects: pure codecs between each provider's wire protocol and the neutral form."""

from tripup.dialects.anthropic import Anthropic
from tripup.dialects.azure import AzureChat, AzureResponses
from tripup.dialects.base import Dialect, Json
from tripup.dialects.bedrock import Bedrock
from tripup.dialects.bedrock_anthropic import BedrockAnthropic
from tripup.dialects.gemini import Gemini
from tripup.dialects.ollama import Ollama
from tripup.dialects.openai_chat import OpenAIChat
from tripup.dialects.openai_responses import OpenAIResponses

__all__ = ["DIALECTS", "Dialect", "detect"]

# Azure comes first, because OpenAI's dialects match its requests too.
_ALL = (
    AzureChat(),
    AzureResponses(),
    OpenAIChat(),
    OpenAIResponses(),
    Anthropic(),
    Gemini(),
    Bedrock(),
    BedrockAnthropic(),
    Ollama(),
)
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in _ALL}


def detect(path: str, body: Json) -> Dialect | None:
    """The dialect in which this POST asks a model for a reply, if it does."""
    if not isinstance(body, dict):
        return None
    for dialect in _ALL:
        if dialect.matches(path, body):
            return dialect
    return None
