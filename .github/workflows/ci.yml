name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # Upgrade tests run the code of earlier releases.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Tests that need the recordings or Grafana's schemas are skipped: those are not in the repository.
      - run: make lint test test-oldest test-lts
        env:
          PREFIXWATCH_TEST_STRICT: "1"
