"""The methods of MCP that are known to change nothing. Any other is a write, which a trial contains."""

HANDSHAKES = frozenset({"initialize", "server/discover"})
# Recorded, and no steps. Only a fault that takes the whole server away can hit one.
HOUSEKEEPING = frozenset({
    "initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "prompts/list", "prompts/get",
    "resources/list", "resources/templates/list", "resources/subscribe", "resources/unsubscribe",
    "subscriptions/listen", "tasks/list",
})  # fmt: skip
TASK_POLLS = frozenset({"tasks/get", "tasks/result"})
NOTIFICATIONS = frozenset({
    "notifications/initialized", "notifications/cancelled", "notifications/progress",
    "notifications/roots/list_changed", "notifications/tasks/status",
})  # fmt: skip
