"""The documented size limits. Each keeps one runaway agent or service from exhausting the machine."""

MIB = 1024 * 1024
MAX_BODY = 64 * MIB
MAX_JSON_DEPTH = 200  # well inside Python's recursion limit
MAX_CALLS = 100_000
MAX_OUTPUT = 16 * MIB
MAX_CHANGED_LINES = 2000  # listed for one file or table; beyond that, only a digest is compared
MAX_COMPARED_FILE = 16 * MIB  # a larger file is compared by its digest
SIGNAL_GRACE = 30  # seconds from a signal to SIGKILL, as Kubernetes allows by default
