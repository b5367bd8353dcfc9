name: book

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    name: ${{ github.event_name == 'workflow_dispatch' && 'make paper' || 'make test' }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Test
        if: github.event_name != 'workflow_dispatch'
        run: make test
      - name: Rerun at paper scale
        if: github.event_name == 'workflow_dispatch'
        env:
          CAUSALBOOK_PROFILE: paper
        run: make paper book
      - name: Keep the site
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: site
          path: book/_build/html
      - name: Keep papermill's outputs and the record
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: outputs
          path: |
            outputs
            book/recorded
