# Builds the wheels and the sdist, tries each, and keeps them as artifacts. It publishes nothing.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [pyproject.toml, "**/Cargo.*", .github/workflows/wheels.yml]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04 }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: macos-arm64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025 }
          - { name: sdist, runner: ubuntu-24.04 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # One abi3 wheel serves this Python and all later ones.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: ${{ matrix.name == 'sdist' && 'sdist' || 'build' }}
          args: ${{ matrix.name != 'sdist' && '--release' || '' }} --out dist
          manylinux: auto
          rust-toolchain: stable
      - name: Install it, and run the demo
        run: |
          python -m pip install dist/*
          sojourn demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist
          if-no-files-found: error
