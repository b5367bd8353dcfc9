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
    permissions:
      contents: read
      pages: read
    env:
      CAUSALBOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      CAUSALBOOK_REVISION: ${{ github.sha }}
    outputs:
      pages: ${{ steps.pages.outputs.enabled }}
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends r-cran-strucchange texlive-latex-recommended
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
        uses: actions/upload-artifact@v7
        with:
          name: site
          path: book/_build/html
      - name: Keep papermill's outputs and the record
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: outputs
          path: |
            outputs
            book/recorded
      - name: Ask whether Pages is switched on
        id: pages
        if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [ "$(gh api "repos/$GITHUB_REPOSITORY/pages" --jq .build_type)" = workflow ]; then
            echo "enabled=true" >> "$GITHUB_OUTPUT"
          fi
      - if: steps.pages.outputs.enabled == 'true'
        uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html

  # Colab opens only what is in a repository, so the site's downloads get a branch of their own.
  notebooks:
    needs: run
    if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    concurrency: notebooks
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: site
          path: site
      - name: Replace the branch colab-notebooks
        run: |
          git switch --orphan colab-notebooks
          cp -r site/_sources/*.ipynb site/_sources/student .
          rm parameters.ipynb
          git add ./*.ipynb student
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --message "Notebooks of $GITHUB_SHA"
          git push --force origin colab-notebooks

  publish:
    needs: run
    if: needs.run.outputs.pages == 'true'
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
