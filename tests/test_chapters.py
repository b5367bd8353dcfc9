"""Every chapter under papermill, and the results that it must give."""

import json
from functools import cache
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

from causalbook import results
from causalbook.chapter import SAMPLE_NOTE
from causalbook.parameters import CHAPTERS
from causalbook.worlds.tables import simulate

pytestmark = pytest.mark.chapters
ROOT = Path(__file__).parents[1]


def execute(name, folder, **given):
    folder.mkdir(parents=True, exist_ok=True)
    given = {"profile": "quick", "out_dir": ".", **given}
    papermill.execute_notebook(
        ROOT / "book" / f"{name}.ipynb", folder / "run.ipynb", given, cwd=folder, progress_bar=False
    )
    return folder


@cache
def outputs(name):
    return execute(name, ROOT / "outputs" / "quick" / name)


def table(name, file):
    rows = pd.read_csv(outputs(name) / f"{file}.csv")
    if "data" in rows:
        pytest.skip("the margins are for the full MNIST, and this run had the sample")
    return rows


def means(name, file, by="method"):
    return table(name, file).groupby(by).mean(numeric_only=True)


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_runs_and_saves_its_outputs(name):
    folder = outputs(name)
    settings = json.loads((folder / f"{name}_settings.json").read_text())
    assert all((folder / f"{each}.csv").exists() for each in settings["tables"])
    assert {path.stem for path in folder.glob("*.png")} == {
        path.stem for path in folder.glob("*.pdf")
    }


def test_figure4():
    summary = means("spurious_features", "figure4_summary", "metric")
    assert min(summary.top_two["v"], summary.top_two["irm_gradient"]) >= 80
    assert summary.top_two["v_iid"] <= 20
    assert summary.colour_share["v"] >= 4 * summary.colour_share["v_iid"]
    shares = table("spurious_features", "figure4").groupby(["seed", "metric"]).share.sum()
    assert shares.to_numpy() == pytest.approx(1, abs=1e-4)


def test_tables_1_and_2():
    first, second = (
        means("feature_selection", "table1"),
        means("feature_selection", "table2", "buffer"),
    )
    for row in (
        first.loc["online"],
        first.loc["online_irm"],
        second.loc[100_000],
        second.loc[500_000],
    ):
        assert (row.seen, row.unseen) == pytest.approx((85, 10), abs=0.5)
    assert (first.seen["oracle_irm"], first.unseen["oracle_irm"]) == pytest.approx(
        (75, 75), abs=0.5
    )
    gated = table("feature_selection", "table1").query("method == 'variance_gating'")
    assert (gated.seen.between(74.5, 75.5) & gated.unseen.between(74.5, 75.5)).mean() >= 0.8


def test_searches_drop_colour_and_their_controls_keep_it():
    found = pd.concat(
        [means("feature_discovery", "table3"), means("online_discovery", "online_pwb")]
    )
    assert found.loc[["pwb_star", "pwb"], ["seen", "unseen"]].min(axis=None) >= 67
    assert found.loc[["oracle_irm_v1", "oracle_irm_v2"], ["seen", "unseen"]].min(axis=None) >= 63
    assert found.unseen[["pwb_star_control", "pwb_control", "pwb_shuffled"]].max() <= 35


def test_zeng_table1():
    found = means("robust_networks", "zeng_table1")
    assert found.train["baseline"] >= 84 and found.test["baseline"] <= 30
    assert found.test["greyscale"] >= 71
    assert (
        found.loc[["irm", "robust_nn", "vrex_no_test_data"], ["train", "test"]].min(axis=None) >= 62
    )


def test_time_does_what_the_latent_does():
    rows = table("time_as_environment", "time_environments")
    unseen = rows.pivot_table("unseen", "method", "environments").drop("pwb")
    assert unseen["time"].min() >= 63 and unseen["random"].max() <= 35
    assert (unseen["time"] - unseen["oracle"]).abs().max() <= 4


def test_a_planted_column_is_ranked_first_and_dropping_it_helps():
    scores = table("your_data", "planted")
    assert scores.first_flagged[0] == "planted"
    assert scores.accuracy[1] > scores.accuracy[0] + 25


@pytest.mark.parametrize(
    ("name", "file", "rows", "tolerances"),
    [
        ("spurious_features", "figure4_summary", "metric != ''", {"colour_share": 0.1}),
        (
            "feature_selection",
            "table1",
            "not method.str.contains('printed')",
            {"seen": 0.5, "unseen": 0.5},
        ),
        ("feature_selection", "table2", "buffer > 0", {"seen": 0.5, "unseen": 0.5}),
        ("feature_discovery", "table3", "method != 'pwb_star_control'", {"seen": 4, "unseen": 4}),
        ("feature_discovery", "table3", "method == 'pwb_star_control'", {"seen": 4, "unseen": 15}),
        ("online_discovery", "online_pwb", "method == 'pwb'", {"seen": 4, "unseen": 4}),
        ("online_discovery", "online_pwb", "method != 'pwb'", {"seen": 6, "unseen": 15}),
        (
            "robust_networks",
            "zeng_table1",
            "method in ['baseline', 'greyscale', 'irm', 'vrex', 'robust_nn']",
            {"train": 5, "test": 5},
        ),
        (
            "time_as_environment",
            "time_environments",
            "environments != 'random'",
            {"seen": 5, "unseen": 5},
        ),
        ("click_prediction", "zeng_table2", "method != ''", {"auc": 0.02, "rig": 0.03}),
    ],
)
def test_the_quick_run_stays_near_the_record(name, file, rows, tolerances):
    live, record = table(name, file).query(rows), results.recorded(file).query(rows)
    by = [key for key in ("method", "metric", "buffer", "environments") if key in live]
    for value, tolerance in tolerances.items():
        gap = live.groupby(by)[value].median() - record.groupby(by)[value].median()
        assert (gap.abs() <= tolerance).all(), gap


@pytest.mark.parametrize(
    ("given", "cause"), [({"step": 10}, "no parameter 'step'"), ({"alpha": 2}, "alpha must be")]
)
def test_a_bad_parameter_stops_the_run_and_spares_old_results(given, cause, tmp_path):
    (tmp_path / "figure4.csv").write_text("good")
    with pytest.raises(papermill.PapermillExecutionError, match=cause):
        execute("spurious_features", tmp_path, **given)
    assert (tmp_path / "figure4.csv").read_text() == "good"


def test_your_data_takes_a_relative_path(tmp_path):
    simulate("abrupt", 30_000, width=3).rename(columns={"x0": "=1+1"}).to_csv(
        tmp_path / "my.csv", sep=";", index=False
    )
    verdicts = pd.read_csv(execute("your_data", tmp_path, path="my.csv", target="y") / "audit.csv")
    assert verdicts.loc[0, ["column", "verdict"]].tolist() == ["'=1+1", "unstable"]


def test_without_mnist_every_result_says_it_used_the_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSALBOOK_DATA", str(tmp_path / "data"))
    (tmp_path / "data").write_text("a file, so that nothing can be downloaded into it")
    execute("feature_discovery", tmp_path, n_seeds=1, rounds=2, study_rounds=1)
    assert set(pd.read_csv(tmp_path / "table3.csv").data) == {"mnist_sample"}
    assert SAMPLE_NOTE.split("'s ")[1] in nbformat.writes(nbformat.read(tmp_path / "run.ipynb", 4))
