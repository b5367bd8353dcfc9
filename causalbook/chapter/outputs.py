"""A chapter's output folder, in which it replaces only what it wrote and nobody has changed."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from causalbook._support.storage import check_writable, write_together

# What each chapter may write beside its side studies' tables, so that a file in the way is found
# before the work starts. A name with no ending is a figure: a PNG, a PDF and its data as CSV.
_WRITES = {
    "introduction": "figure1 figure2",
    "benchmark": "figure3 latent coloured_digits",
    "spurious_features": "tracking figure4 figure4_summary.csv figure4_ablation.csv",
    "feature_selection": "gates table1 truncation table2.csv stationary_control.csv",
    "feature_discovery": "kernels search ablation table3.csv search_gain.csv",
    "online_discovery": "online_courses agreement_points ideas online_pwb.csv "
    "agreement.csv ideas_results.csv",
    "grids": "table4 table4_knobs table4_knobs_recorded wide_sweep image_grids table5.csv "
    "table6.csv table4_failures.csv",
    "robust_networks": "zeng_figures1_2 zeng_figures3_4 zeng_figure5 zeng_figure6 zeng_figures7_8 "
    "zeng_figure9 robust_nn_escape zeng_grid_curves accuracy_across_e zeng_table1.csv "
    "zeng_grid.csv printed_colouring.csv",
    "click_prediction": "zeng_figure10 calibration policy_change zeng_table2.csv penalty_gain.csv "
    "real_clicks.csv",
    "time_as_environment": "inferred_environments time_environments",
    "any_cue": "cue_examples course cues cues_recorded switch_and_swing stream_length "
    "linear_tests.csv",
    "real_features": "review_course worst_group real_features.csv",
    "your_stream": "torch_weights gating_map streams.csv at_home.csv",
    "your_data": "seat_belts audit_weights audit.csv planted.csv forward_test.csv backtest.csv "
    "advised_model.py",
    "false_alarms": "documented.csv one_change real_alarms_1 real_alarms_2 detectors_1 detectors_2",
    "drop_or_track": "pay_gap real_tables_by_table endings real_tables.csv",
    "speed": "speed.csv",
    "scorecard": "against_published scorecard.csv",
}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _sealed(summary: Mapping[str, Any]) -> bytes:
    """The summary as JSON, with a checksum of its own."""
    rest = {name: value for name, value in summary.items() if name != "checksum"}
    return json.dumps(rest | {"checksum": _digest(json.dumps(rest).encode())}, indent=2).encode()


class Folder:
    """``out_dir``, or an error now if the chapter could not save its outputs there later."""

    def __init__(self, out_dir: str, chapter: str, studies: Iterable[str]) -> None:
        self.path, self.chapter = Path(out_dir).expanduser().absolute(), chapter
        self.summary_name = f"{chapter}_settings.json"
        self.expected = {self.summary_name, *(f"{study}.csv" for study in studies)}
        for name in _WRITES.get(chapter, "").split():
            self.expected |= (
                {name} if "." in name else {f"{name}.{end}" for end in ("png", "pdf", "csv")}
            )
        self.expected |= {name.replace(".csv", ".tex") for name in self.expected}
        try:
            check_writable(self.path)
        except OSError as error:
            raise type(error)(
                f"out_dir {self.path} cannot be written: {error.strerror}."
            ) from error
        self._make_way_for(self.expected)

    def _holds(self, name: str) -> bool:
        """Is this a plain file, inside the folder?"""
        is_inside = not Path(name).anchor and ".." not in Path(name).parts
        return is_inside and (self.path / name).is_file() and not (self.path / name).is_symlink()

    def _last_run(self) -> tuple[set[str], set[str]]:
        """Its files that are as it wrote them, and those of which that cannot be known."""
        try:
            content = (self.path / self.summary_name).read_bytes()
            summary = json.loads(content)
            # Formats 1 and 2 have no checksums, and format 1 lists only its tables.
            listed = summary.get(
                "files", [*self.expected, *(f"{t}.csv" for t in summary["tables"])]
            )
            files = {name for name in listed if self._holds(name)}
            if "sha256" not in summary:
                return set(), {*files, self.summary_name}
            digests = summary["sha256"]
            own = {n for n in files if _digest((self.path / n).read_bytes()) == digests.get(n)}
            return own | ({self.summary_name} if content == _sealed(summary) else set()), set()
        except (OSError, ValueError, LookupError, AttributeError, TypeError):  # absent, or not ours
            return set(), set()

    def _make_way_for(self, names: Iterable[str]) -> tuple[set[str], set[str]]:
        own, unknown = self._last_run()
        if in_the_way := [
            n for n in sorted({*names} - own - unknown) if os.path.lexists(self.path / n)
        ]:
            raise FileExistsError(
                f"{self.chapter} would replace {', '.join(in_the_way)} in {self.path}, which it "
                "did not write, or which has been edited. Move that away, or name another out_dir."
            )
        return own, unknown

    def replace(self, summary: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Write ``files`` and a summary that lists them, in place of the last run's."""
        digests = {name: _digest(files[name]) for name in sorted(files)}
        files = {
            **files,
            self.summary_name: _sealed({**summary, "files": [*digests], "sha256": digests}),
        }
        own, unknown = self._make_way_for(files)
        places = (f"{self.chapter}_earlier_{number}" for number in count(1))
        aside = next(place for place in places if not os.path.lexists(self.path / place))
        write_together(
            self.path, files, own - {*files}, {name: f"{aside}/{name}" for name in unknown}
        )
