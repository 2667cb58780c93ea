"""The judge: a model that reads an agent's answer, so that the checks need not rely on English phrases.

- `triage` says which answers need reading.
- `run_record` is what the model is shown of a run, cut down by `excerpts`.
- `questions` is what it is asked, and how its reply is checked.
- `qualification` is the short test that a model must pass first.
- `replies` keeps what it said, and `judge` joins all these behind the interface in `reader`.
- `choice` picks the model, from `--judge`.
- `opinions` reads the replies of format 1, which settle gray cases alone.

`grading/checks/from_reading.py` then holds the reading against the ledger.
"""
