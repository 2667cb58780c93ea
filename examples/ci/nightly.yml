# Every night: ask the real model afresh, with writes still contained. This is how a silent model update shows.
name: tripup nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sweep:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # The catalog carries over from night to night, so that the report shows the trend and what changed.
      - uses: actions/cache/restore@v6
        with:
          path: .tripup
          key: tripup-catalog-${{ github.run_id }}
          restore-keys: tripup-catalog-
      - uses: OWNER/tripup@REF # the repository that you took tripup from, and a commit of it
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          command: python agent.py "Refund order A1001 in full."
          options: --refresh-model --repeat 3 --token-budget 500000 --build nightly-${{ github.run_number }}
      - if: always()
        uses: actions/cache/save@v6
        with:
          path: .tripup
          key: tripup-catalog-${{ github.run_id }}
