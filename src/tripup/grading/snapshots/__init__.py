"""Makes a snapshot of a baseline's writes, and compares it with the approved one."""
