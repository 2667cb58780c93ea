# A long sweep, split over four jobs. The merge is the gate, and fails if a shard is missing.
name: tripup in shards
on: pull_request

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: OWNER/tripup@REF # the repository that you took tripup from, and a commit of it
        with:
          options: --model replay --exhaustive --shard ${{ matrix.shard }}/4
          artifact: tripup-shard-${{ matrix.shard }}
          gate: false
          annotate: false # the merge does

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: tripup-shard-*
          path: shards
      - uses: OWNER/tripup@REF
        with:
          merge: shards/*/report.json
