# Searches for padding bugs. What the corpus already records does not fail the job.
name: Nightly fuzz

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: How long to search, at most 5h
        default: 1h

permissions:
  contents: read

env:
  # Named, so that a backend that is missing fails the job and is not silently left out.
  BACKENDS: kernel,wgpu,numpy,torch-cpu,onnxruntime,onnx-reference,jax

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Install a Vulkan driver for wgpu
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq mesa-vulkan-drivers libvulkan1
      # On Linux, PyPI's torch is the CUDA build: a few GB larger, and fine without a GPU.
      - name: Install padfuzz and the backends
        run: |
          python -m pip install -r requirements.txt
          python -m pip install --no-deps .
      # With exec, the signal from a cancelled job reaches padfuzz, which then writes its reports.
      - name: Fuzz
        env:
          DURATION: ${{ inputs.time || '1h' }}
        run: exec padfuzz fuzz --time "$DURATION" -b "$BACKENDS" --out reports/nightly
      - name: Write the job summary
        if: always()
        run: |
          if [ -f reports/nightly/summary.md ]; then
            cat reports/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Upload the run folder
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: padfuzz-nightly-${{ github.run_attempt }}
          path: reports/nightly
