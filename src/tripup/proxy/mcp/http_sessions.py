"""The MCP sessions that one run has open over Streamable HTTP."""

import itertools

from tripup.proxy.mcp.connection import McpConnection


class HttpSessions:
    """The connections of one run, by URL and session id. The id is "" for a server that keeps no session."""

    def __init__(self) -> None:
        self._connections: dict[tuple[str, str], McpConnection] = {}
        self._numbers = itertools.count(1)

    def find(self, url: str, session_id: str) -> McpConnection | None:
        return self._connections.get((url, session_id))

    def add(self, url: str, connection: McpConnection) -> None:
        self._connections[url, connection.session_id] = connection

    def remove(self, url: str, connection: McpConnection) -> None:
        self._connections.pop((url, connection.session_id), None)

    def add_initialized(self, url: str, connection: McpConnection, has_session: bool) -> None:
        """Adds a connection whose `initialize` is answered. A replayed one gets a session id of tripup's own."""
        if has_session and not connection.session_id:
            connection.name_session(connection.real_session_id or f"tripup-session-{next(self._numbers)}")
        self.add(url, connection)

    def restart_server(self, url: str) -> None:
        """Ends every session with the server at a URL."""
        for (its_url, session_id), connection in self._connections.items():
            if its_url == url and session_id:
                connection.lose()
