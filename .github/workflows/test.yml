name: Test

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
  test:
    runs-on: ubuntu-latest
    # Debian, since Ubuntu's Chromium is a snap. The Makefile fetches the other Pythons.
    container: python:3.15-trixie
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # some tests run the last release
          persist-credentials: false
      - run: bash .ci/run
