# `make env CONDA=` takes the venv and pip route even where conda is installed.
# The redirection makes GNU make 4.2 start a shell, without which there is no `command`.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
PYTHON ?= python3
# `make -B env PINS=` takes the newest versions that the package allows.
PINS ?= constraints.txt
RUN = PATH="$(CURDIR)/.venv/bin:$$PATH"
SCRIPTS = book/_static/*.js causalbook/plots/moving/*.js
export DENO_NO_UPDATE_CHECK = 1

.PHONY: book test lint pytest lab pdf paper env

book: env
	$(RUN) python -m causalbook.chapter.execute book book/outputs
	$(RUN) jupyter-book build book --all --config book/_build/executed.yml

pdf: book
	$(RUN) jupyter-book build book --builder singlehtml --config book/_build/executed.yml
	$(RUN) python -m causalbook.chapter.pdf book/_build/singlehtml/index.html book/_build/causalbook.pdf

test: env
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) deno lint $(SCRIPTS)
	$(RUN) deno fmt --check --line-width 100 $(SCRIPTS)
	$(RUN) mypy

pytest: env
	$(RUN) pytest --numprocesses 2

lab: env
	$(RUN) jupyter lab book

paper: env
	.venv/bin/python -m pip install --quiet --editable ".[encoders]" $(if $(PINS),--constraint $(PINS))
	$(RUN) python -m causalbook.chapter.record $(CHAPTERS) $(if $(SCHEDULER),--scheduler $(SCHEDULER)) \
		$(if $(STUDIES),--studies $(STUDIES)) $(if $(KEEP_GRIDS),--keep-grids)

env: .venv/.installed

.venv/.installed: environment.yml pyproject.toml $(PINS)
	rm -rf .venv
ifeq ($(CONDA),)
	$(PYTHON) -m venv .venv
else
# conda gets the pinned version in place of each range. It has its own names for two packages.
	awk -F '[= ]+' 'FILENAME != "environment.yml" {pin[$$1] = $$2; next} \
		{name = $$3; sub(/^pytorch-cpu$$/, "torch", name); sub(/-base$$/, "", name)} \
		{print (name in pin ? "  - " $$3 " ==" pin[name] : $$0)}' $(PINS) environment.yml > .venv.yml
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --prefix "$(CURDIR)/.venv" --file .venv.yml
endif
	.venv/bin/python -m pip install --editable ".[dev]" $(if $(PINS),--constraint $(PINS))
# In a conda environment that is not activated, Jupyter would prefer the user's own python3 kernel.
	echo 'import os; os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")' \
		> "$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/own_kernel.pth"
	touch $@
