# The tests on Linux, Windows and macOS. Only a hosted runner reaches the last two.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Tests, lint, types and the manual
        run: .ci/run

  windows-and-macos:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        id: install
        run: python -m pip install -e ".[dev]"
      - name: The README's tests
        run: python -m pytest -q -n auto -m "not very_slow"
      - name: The slowest tests
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: python -m pytest -q -n auto -m "very_slow and not release"
