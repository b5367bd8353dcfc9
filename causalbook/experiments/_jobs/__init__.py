"""The single runs behind the experiments. Each is a job for :class:`causalbook.runs.Runner`."""
