name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        # The environments of `tox -m matrix`; a test keeps the two lists equal.
        environment:
          - lint
          - core
          - py311-paddle
          - py312-paddle
          - py313-paddle
          - py311-mindspore
          - py312-mindspore
          - reference
          - torch
          - compare
          - paddle-gpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default, and MindSpore has no build for 3.13.
          python-version: |
            3.13
            3.12
            3.11
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ matrix.environment }}
      - run: pip install tox
      - run: tox -e ${{ matrix.environment }}
