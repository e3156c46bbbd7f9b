# Runs the corpus. A known or fixed fault passes; a new or changed one fails.
name: Replay

on: [push, pull_request]

permissions:
  contents: read

env:
  # Named, so that a backend that is missing fails the job and is not silently left out.
  BACKENDS: kernel,wgpu,numpy,torch-cpu,onnxruntime,onnx-reference,jax

jobs:
  replay:
    runs-on: ubuntu-latest
    timeout-minutes: 30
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
      - name: Replay the corpus
        run: exec padfuzz replay -b "$BACKENDS" --out reports/replay
      - name: Write the job summary
        if: always()
        run: |
          if [ -f reports/replay/summary.md ]; then
            cat reports/replay/summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Upload the run folder
        if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: padfuzz-replay-${{ github.run_attempt }}
          path: reports/replay
