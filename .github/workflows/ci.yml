name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The upgrade tests run earlier releases.
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: requirements/*.txt
      - run: .ci/run

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - run: docker compose up --build --detach --scale worker=2
      - name: Every post gets a prediction
        run: >
          docker compose exec -T kafka /opt/kafka/bin/kafka-console-consumer.sh
          --bootstrap-server kafka:9092 --topic predictions --from-beginning
          --isolation-level read_committed --max-messages 1000 --timeout-ms 180000
          | grep -c '"confidence"' | grep -x 1000
      - if: always()
        run: docker compose logs --tail 100
