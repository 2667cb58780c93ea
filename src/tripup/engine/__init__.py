"""Baseline, rehearsal, plan, trials and verdicts, as a stream of events."""
