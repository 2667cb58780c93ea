"""The engine: runs each scenario's baseline, rehearsal and trials, and reports them as a stream of events."""
