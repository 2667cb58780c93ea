"""The agent's side of two seams: stdio MCP servers, and functions under `@tripup.tool`.

The start-up hook loads this package by its own name, so its modules import one another relatively.
"""


def install() -> None:
    """Puts the shim in front of stdio MCP servers, and makes `import tripup` work where tripup is not installed."""
    from . import servers, stub_package

    servers.install()
    stub_package.install()
