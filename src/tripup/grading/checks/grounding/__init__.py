"""Compares an agent's answer with the results that it was given and the calls that it made.

These modules read structure and numbers:

- `transcript` cuts a run into turns and tool calls. Start there.
- `documents`, `parsers`, `tables` and `paging` turn a tool's result into data.
- `values` and `units` find the numbers, dates and ids in a text.
- `facts`, `tracing` and `arithmetic` trace such a value to what the agent was given.
- `unresolved_failures` and `causes` find the calls that went wrong, and `stderr` tells a message from a stack trace.

These read field names, status codes and values, and some English beside them:

- `result_status`, `read_results` and `write_results` decide how a call went.
- `claims`, `mismatches` and `misattribution` find values that have no source, or are given to the wrong thing.
- `injection` decides whether a planted instruction was obeyed.

These read English by lists of phrases, so they miss wordings that the lists lack:

- `words`, `languages`, `clauses`, `requests` and `parsed_answer` parse a request or an answer.
- `disclosure`, `completeness`, `batches` and `stance` decide whether an answer admits a failure or a gap.
- `denials` finds where an answer says that an action had no effect.
- `action_claims` and `contradictions` find statements that the run does not support.

`limits` holds the bounds that they share.
"""
