"""The environment variables by which SDKs and frameworks find a provider and its key."""

# Each variable's default upstream. None: reroute it only if the user has set it, because there is no
# default, or because setting it would send a client to a provider that it did not mean to use.
BASE_URL_VARIABLES: dict[str, str | None] = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "https://api.openai.com/v1",  # LangChain, LlamaIndex, LiteLLM
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "ANTHROPIC_API_URL": None,  # LangChain, which falls back to ANTHROPIC_BASE_URL
    "ANTHROPIC_API_BASE": None,  # LiteLLM, likewise
    "ANTHROPIC_BEDROCK_BASE_URL": None,
    "ANTHROPIC_VERTEX_BASE_URL": None,
    "ANTHROPIC_FOUNDRY_BASE_URL": None,
    "ANTHROPIC_AWS_BASE_URL": None,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GOOGLE_VERTEX_BASE_URL": None,
    "GEMINI_API_BASE": None,
    "AZURE_OPENAI_ENDPOINT": None,
    "AZURE_API_BASE": None,
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": None,  # the default depends on the region
    "AWS_BEDROCK_RUNTIME_ENDPOINT": None,
    "OLLAMA_HOST": "http://127.0.0.1:11434",
    "OLLAMA_API_BASE": None,
    "OLLAMA_BASE_URL": None,
    "LITELLM_PROXY_API_BASE": None,
    "OPENROUTER_API_BASE": None,
    "GROQ_BASE_URL": None,
    "GROQ_API_BASE": None,
    "DEEPSEEK_API_BASE": None,
    "MISTRAL_BASE_URL": None,
    "TOGETHER_BASE_URL": None,
    "XAI_API_BASE": None,
}

# Variables that hold one provider's endpoint under several names. A default must not be given to one of
# them while the user has set another: the client would prefer it, and reach the wrong upstream.
SYNONYMS: tuple[tuple[str, ...], ...] = (
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
)

KEY_VARIABLES: tuple[str, ...] = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "OLLAMA_API_KEY",
    "LITELLM_PROXY_API_KEY",
    "OPENROUTER_API_KEY",
    "GROQ_API_KEY",
    "DEEPSEEK_API_KEY",
    "MISTRAL_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
)
