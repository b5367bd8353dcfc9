# `make env CONDA=` takes the venv and pip route even where conda is installed.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PYTHON ?= python3
RUN = PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: book test lab paper env

book: env
	$(RUN) jupyter-book build book --all

test: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest

lab: env
	$(RUN) jupyter lab book

paper: env
	$(RUN) python -m causalbook.record $(CHAPTERS) $(if $(SCHEDULER),--scheduler $(SCHEDULER))

env: .venv/.installed

.venv/.installed: environment.yml pyproject.toml
	rm -rf .venv
ifeq ($(CONDA),)
	$(PYTHON) -m venv .venv
else
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --prefix "$(CURDIR)/.venv" --file environment.yml
endif
	.venv/bin/python -m pip install --editable ".[dev]"
	touch $@
