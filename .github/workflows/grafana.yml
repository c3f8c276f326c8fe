name: Real Grafana

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make install
      - run: .venv/bin/pytest tests/alerts/test_real_grafana.py
        env:
          PREFIXWATCH_TEST_COMPOSE: "1"
