# Tests a pull request against the branch that it targets. Only what it breaks or alters fails.
name: Pull request

on: pull_request

permissions:
  contents: read

env:
  KERNEL: docs/examples/kernel.py:pad

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      # HEAD is a merge commit, and its first parent is what the pull request was merged into.
      # The event's base.sha can be older, which would blame the pull request for others' changes.
      - name: Check out the baseline
        run: git worktree add --detach base HEAD^1
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install padfuzz
        run: python -m pip install .
      - name: Build both kernels
        run: |
          for tree in . base; do
            cc -O2 -fopenmp -shared -fPIC -o "$tree/docs/examples/libpad.so" "$tree/docs/examples/pad.c"
          done
      # With results committed in corpus/, this step needs no --baseline.
      - name: Run the conformance suite
        run: exec padfuzz conform -b "$KERNEL" --baseline "base/$KERNEL" --out reports/pr-suite
      - name: Fuzz
        run: exec padfuzz fuzz -b "$KERNEL" --baseline "base/$KERNEL" --time 5m --out reports/pr
      - name: Write the job summary
        if: always()
        run: |
          for summary in reports/pr-suite/summary.md reports/pr/summary.md; do
            if [ -f "$summary" ]; then
              cat "$summary" >> "$GITHUB_STEP_SUMMARY"
            fi
          done
      - name: Upload the run folder
        if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: padfuzz-pull-request-${{ github.run_attempt }}
          path: reports/pr*
