# What `.ci/run` cannot check on a machine that reaches only package registries.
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

defaults:
  run:
    shell: bash # Named, it fails when any command in a pipe fails.

jobs:
  test:
    name: Not root, cgroup v2, current Docker, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Check that this is the machine that the job is for
        run: |
          test "$(id -u)" -ne 0
          test "$(docker info --format '{{.CgroupVersion}}')" = 2
      - name: Let bubblewrap use user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - uses: mamba-org/setup-micromamba@v2
      - run: make run
      - run: make test COVERAGE=yes
      - run: make test-slow COVERAGE=yes

  nix:
    name: Nix on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - run: nix build --no-update-lock-file --print-build-logs
      - run: nix flake check --print-build-logs
      - run: nix develop --command python3 --version
      # GitHub's macOS machines have no Docker engine, so no code is evaluated there.
      - name: Evaluate in each language
        if: runner.os == 'Linux'
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          for lang in lisp lua javascript python; do
            code='1 + 2'
            if [ "$lang" = lisp ]; then code='(+ 1 2)'; fi
            nix run . -- eval --json --lang "$lang" "$code" |
              jq --exit-status '.values == ["3"] and .backend == "bubblewrap"'
          done
      - name: Start the MCP server, as a command and as an image
        if: runner.os == 'Linux'
        run: |
          nix run .#mcp </dev/null
          nix build .#image
          docker load --input result
          docker run --rm toolkit-server:nix --help

  iris:
    name: A live IRIS
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: make install
      - run: .venv/bin/toolkit build iris
      - run: .venv/bin/toolkit iris selftest
