name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      REEL_CUDA: "OFF" # these runners have no CUDA toolkit
      CCACHE_DIR: ${{ github.workspace }}/build-ccache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: build-ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run
