# Builds and tests the files of a release, and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        runner: # x86-64, then Arm, so that each wheel is tested on its own processor
          - ubuntu-24.04
          - ubuntu-24.04-arm
          - macos-15-intel
          - macos-15
          - windows-2025
          - windows-11-arm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install cibuildwheel==4.4.0
      - name: Build and test the wheels that pyproject.toml lists
        run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -c constraints.txt build
      - run: python -m build --sdist
      - name: Install it and test it
        run: |
          python -m pip install dist/*.tar.gz
          python scripts/check_wheel.py
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  npm:
    runs-on: ubuntu-24.04
    container: node:22-bookworm # Debian 12, whose toolchain the tests use
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install the toolchain
        run: |
          apt-get update
          apt-get install -y --no-install-recommends clang lld wasi-libc libclang-rt-dev-wasm32
      - run: npm pack
        working-directory: js
      - name: Install it into an empty project and test it
        run: |
          project="$(mktemp -d)"
          cp scripts/check_package.mjs "$project"
          npm install --prefix "$project" ./js/textblend-*.tgz
          node "$project/check_package.mjs" tests/runtime
      - uses: actions/upload-artifact@v6
        with:
          name: npm
          path: js/textblend-*.tgz
          if-no-files-found: error
