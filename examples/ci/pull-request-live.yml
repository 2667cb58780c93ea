# On every pull request: a quick plan, which asks the real model for what the committed recordings lack, as after an
# edit of the prompt. Writes are contained. A pull request from a fork gets no secret, so use pull-request.yml for those.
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
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          command: python agent.py "Refund order A1001 in full."
          options: --token-budget 300000
          comment: true
