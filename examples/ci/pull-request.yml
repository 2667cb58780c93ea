# On every pull request: replay the committed recordings. It needs no secret and calls no model or service.
name: tripup
on: pull_request

permissions:
  contents: read
  pull-requests: write # for the comment

jobs:
  sweep:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: OWNER/tripup@REF # the repository that you took tripup from, and a commit of it
        with:
          command: python agent.py "Refund order A1001 in full."
          comment: true
