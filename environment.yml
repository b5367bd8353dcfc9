# `make env` builds this in .venv at the versions of constraints.txt, then adds the package itself
# and the few things that only PyPI has (see the extras in pyproject.toml).
name: causalbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.12,<3.13
  - jupyter-book >=1.0,<2
  - jupyterlab >=4,<5
  - papermill >=2.6,<3
  - numpy >=2,<3
  - scipy >=1.13,<2
  - pandas >=2.2,<4
  - pyarrow >=16,<40
  - numba >=0.60,<0.69
  - scikit-learn >=1.9,<2
  - matplotlib-base >=3.9,<4
  - pytorch-cpu >=2.4,<3
  - torchvision >=0.19,<1
  - joblib >=1.5,<2
  - tqdm >=4.66,<5
  - pip
