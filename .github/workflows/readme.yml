name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Lint and check the types
        run: .ci/run lint

  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Check the installation
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/stepeval-local judge examples/cases.jsonl --model HuggingFaceTB/SmolLM2-135M-Instruct --no-calibration --prompt brief
      - name: Run the tests
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest

      - name: Allow the long paths in llama.cpp's source
        if: runner.os == 'Windows'
        shell: pwsh
        run: Set-ItemProperty HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem LongPathsEnabled 1
      - name: Check the installation, in PowerShell
        if: runner.os == 'Windows'
        shell: pwsh
        env:
          PY_PYTHON: "3.12" # Or `py` takes the runner's newest.
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          py -m venv .venv; .venv\Scripts\pip install .; .venv\Scripts\stepeval-local judge examples\cases.jsonl --model HuggingFaceTB/SmolLM2-135M-Instruct --no-calibration --prompt brief
      - name: Run the tests, in PowerShell
        if: runner.os == 'Windows'
        shell: pwsh
        env:
          PY_PYTHON: "3.12"
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          py -m venv .venv; .venv\Scripts\pip install -e ".[test]"; .venv\Scripts\pytest
