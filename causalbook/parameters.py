"""Every chapter's parameters: what they may be, and each profile's value."""

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from causalbook._support.checks import check_choice, check_count, check_number
from causalbook.worlds.cues import CUES
from causalbook.worlds.real_tables import TABLES
from causalbook.worlds.real_tasks import ATTRIBUTES
from causalbook.worlds.streams import STREAMS

PROFILES = ("quick", "paper")
Check = Callable[[str, Any], Any]


def _text(name: str, value: Any) -> str:
    # papermill turns a column called 2024 into a number.
    if not isinstance(value, str | int | os.PathLike) or value == "":
        raise ValueError(f"{name} must be text, not {value!r}. papermill's -r keeps text as typed.")
    return str(value)


def _count(name: str, value: Any, low: int = 1, high: int = 10**9) -> int:
    value = int(value) if isinstance(value, float) and value.is_integer() else value  # 1e6
    return check_count(name, value, low, high)


def _chances(name: str, value: Any, fewest: int = 1) -> list[float]:
    if isinstance(value, str):  # -p passes a list as text
        try:
            value = [float(part) for part in value.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            raise ValueError(f"{name} must be numbers such as '0.8, 0.9', not {value!r}.") from None
    values = list(value) if isinstance(value, list | tuple) else [value]
    values = values * fewest if len(values) == 1 else values  # one value holds it constant
    check_count(f"the number of values of {name}", len(values), fewest, 100)
    return [_chance(name, each) for each in values]


def _sizes(name: str, value: Any) -> list[int]:
    listed = value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value
    listed = listed if isinstance(listed, list | tuple) else [listed]
    whole = (int(each) if str(each).isdigit() else each for each in listed or [None])
    return sorted({_count(name, each, 500, 8000) for each in whole})


def _names(name: str, value: Any) -> bool | list[str]:
    value = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(value, bool | list | tuple):
        raise ValueError(f"{name} must be True, False or names, not {value!r}.")
    return value if isinstance(value, bool) else list(value)


def _some_of(name: str, value: Any, choices: Collection[str]) -> list[str]:
    listed = list(choices) if value is True else _names(name, value)
    if not listed or listed is True:
        raise ValueError(f"{name} must be some of {', '.join(choices)}, not {value!r}.")
    spelt = {choice.lower(): choice for choice in choices}
    return [
        *dict.fromkeys(check_choice(name, spelt.get(str(n).lower(), n), choices) for n in listed)
    ]


def _workers(name: str, value: Any) -> int:
    return -1 if value == -1 else _count(name, value, high=1024)


_chance = partial(check_number, high=1)
_seeds = partial(_count, high=10_000)
_CHECKS: dict[str, Check] = {
    "profile": partial(check_choice, choices=PROFILES),
    **dict.fromkeys(["out_dir", "scheduler", "device", "bandit_dir", "path"], _text),
    **dict.fromkeys(["target", "time", "group", "task", "encoding"], _text),
    "seed": partial(_count, low=0),
    "n_jobs": _workers,
    **dict.fromkeys(["n_seeds", "printed_seeds", "released_seeds", "study_seeds"], _seeds),
    **dict.fromkeys(["search_seeds", "oracle_seeds", "network_seeds"], _seeds),
    **dict.fromkeys(["rounds", "proposals", "study_rounds", "runs"], _count),
    **dict.fromkeys(["steps", "grid_steps", "most_rows"], partial(_count, low=1000)),
    **dict.fromkeys(["latent", "train_e"], partial(_chances, fewest=2)),
    **dict.fromkeys(["switch", "noise", "test_e", "change"], _chance),
    **dict.fromkeys(["alpha", "beta"], partial(_chance, strict=True)),
    **dict.fromkeys(["fashion", "retune"], partial(check_choice, choices=(True, False))),
    "stride": partial(_count, high=10),
    "features": partial(_count, high=5000),
    "perturbations": partial(_count, low=4),
    "irm_settings": partial(_count, high=216),
    "pwb_settings": partial(_count, high=9),
    "impressions": partial(_count, low=1000, high=10**7),
    "penalty_weight": partial(check_number, high=1e9),
    "resamples": partial(_count, low=10),
    "origins": partial(_count, high=5),
    "longest": partial(_count, low=8000, high=10**7),
    "rows": partial(_count, low=20_000, high=10**7),
    "row_counts": _sizes,
    "studies": _names,
    "cues": partial(_some_of, choices=CUES),
    "table_names": partial(_some_of, choices=TABLES),
    "stream_names": partial(_some_of, choices=STREAMS),
    "set_names": partial(_some_of, choices=ATTRIBUTES),
}


def _both(value: Any) -> tuple[Any, Any]:
    return value, value


def _seeded(quick: int, paper: int) -> dict[str, tuple[Any, Any]]:
    return {**_JOBS, "n_seeds": (quick, paper)}


_JOBS = {"seed": _both(0), "n_jobs": _both(-1), "scheduler": _both(None)}
_CHANCES = {"switch": _both(1e-4), "noise": _both(0.25)}
_ONE_HOT = {"steps": _both(1_000_000), "latent": _both([0.8, 0.9]), **_CHANCES}
_DECAYS = {"alpha": _both(0.999), "beta": _both(0.9999)}
# The quick profile is too short for these. Setting one of their parameters asks for them all.
STUDIES = {
    "feature_selection": ["truncation"],
    "feature_discovery": ["controls", "architectures", "backtracking", "ablation"],
    "robust_networks": ["combined"],
    "online_discovery": ["papers_v", "ideas"],
    "click_prediction": ["click_tuning", "hidden_brand"],
    "any_cue": [
        "ingredients",
        "switch_and_swing",
        "stream_length",
        "sound_drift",
        "steady_streams",
    ],
    "false_alarms": [
        "breakpoints",
        "real_alarms",
        "real_changes",
        "traps",
        "false_alarms",
        "audit_power",
        "detectors",
    ],
    "drop_or_track": ["update_costs", "tracking_ingredients", "planted_courses", "endings"],
    "speed": ["workers", "readout_speed", "tracking_speed", "costs"],
}
STUDY_PARAMETERS = {"study_rounds", "study_seeds", "runs", "longest", "rows"}
# These chapters keep the whole stream in memory, at up to 5 kB a step; the last takes 80 bytes.
_MOST_STEPS = dict.fromkeys(["time_as_environment", "any_cue", "your_stream"], 10**6)
_MOST_STEPS["benchmark"] = 20_000_000
_IMAGES = {"latent": _both([0.76, 0.99]), **_CHANCES}
_DEVICE = {"device": _both("cpu")}
_ONLINE_ROUNDS = {"rounds": (16, 120)}
# Each parameter's (quick, paper) values. The scorecard comes last, as it reads the others' record.
CHAPTERS: dict[str, dict[str, tuple[Any, Any]]] = {
    "introduction": {"seed": _both(0)},
    "benchmark": {"seed": _both(0), **_ONE_HOT, "steps": _both(100_000)},
    "spurious_features": _seeded(3, 20) | _ONE_HOT | _DECAYS,
    "feature_selection": _seeded(2, 40) | _ONE_HOT | _DECAYS | {"alpha": _both(None)},
    "feature_discovery": _seeded(1, 10)
    | _IMAGES
    | {
        **_DEVICE,
        "rounds": (16, 120),
        "proposals": (100, 40_000),
        "printed_seeds": (1, 3),
        "released_seeds": (1, 10),
        "study_rounds": (10, 150),
        "study_seeds": (1, 3),
        "retune": (False, True),
    },
    "online_discovery": _seeded(1, 10)
    | _IMAGES
    | _ONLINE_ROUNDS
    | {"study_rounds": (6, 70), "study_seeds": (1, 3), "perturbations": (12, 100)},
    "grids": _JOBS
    | _ONE_HOT
    | {
        **_DEVICE,
        "grid_steps": (500_000, 5_000_000),
        "steps": (300_000, 1_000_000),
        "stride": (4, 1),
        "irm_settings": (2, 50),
        "pwb_settings": (1, 9),
        "study_rounds": (30, 150),
    },
    "robust_networks": _seeded(1, 10)
    | {"train_e": _both([0.1, 0.2]), "test_e": _both(0.9), "retune": (False, True)}
    | {"noise": _both(0.25), **_DEVICE},
    "click_prediction": _seeded(1, 10)
    | {
        **_DEVICE,
        "impressions": _both(200_000),
        "change": _both(0.25),
        "penalty_weight": _both(1.0),
        "bandit_dir": _both(None),
        "resamples": (100, 1000),
    },
    "time_as_environment": _seeded(1, 10)
    | _IMAGES
    | _ONLINE_ROUNDS
    | {"steps": _both(100_000), **_DEVICE},
    "any_cue": _seeded(1, 10)
    | _IMAGES
    | _ONLINE_ROUNDS
    | {
        **_DEVICE,
        "cues": (["mark"], list(CUES)),
        "fashion": (False, True),
        "steps": (100_000, 600_000),
        "features": (400, 800),
        "search_seeds": (1, 5),
        "oracle_seeds": (1, 5),
        "network_seeds": (1, 1),
        "study_seeds": (1, 3),
        "runs": (5, 100),
    },
    "real_features": _seeded(1, 10)
    | {
        "set_names": (["reviews"], list(ATTRIBUTES)),
        "row_counts": ([2000], [1000, 2000, 4000, 8000]),
        "runs": (1, 40),
    },
    "your_stream": _seeded(1, 20)
    | {"steps": (100_000, 300_000), "stream_names": (list(STREAMS)[:10:3], list(STREAMS))},
    "your_data": {
        "path": _both(None),
        "target": _both(None),
        "time": _both(None),
        "alpha": _both(0.05),
        "group": _both(None),
        "task": _both(None),
        "encoding": _both(None),
        "most_rows": (20_000, 100_000),
    },
    "false_alarms": _JOBS | {"runs": (20, 100), "longest": (16_000, 128_000)},
    "drop_or_track": _seeded(1, 10)
    | {
        "table_names": (["gss_wages"], list(TABLES)),
        "origins": (1, 5),
        "most_rows": (5000, 20_000),
    },
    "speed": {"rounds": (15, 120), "rows": (100_000, 1_000_000)},
    "scorecard": {},
}
for _chapter, _studies in STUDIES.items():
    CHAPTERS[_chapter]["studies"] = ([], _studies)


def names(chapter: str) -> list[str]:
    """The parameters that a chapter takes."""
    return ["profile", "out_dir", *CHAPTERS[chapter]]


def is_text(name: str) -> bool:
    """Whether a parameter is a name or a path."""
    return _CHECKS[name] is _text


def resolve(chapter: str, given: dict[str, Any]) -> dict[str, Any]:
    """Check the values that were given, and fill the rest from their ``profile``."""
    checked = {
        name: _CHECKS[name](name, value) for name, value in given.items() if value is not None
    }
    scale = PROFILES.index(checked["profile"])
    defaults = {name: values[scale] for name, values in CHAPTERS[chapter].items()}
    if chapter in STUDIES:
        asked = checked.get(
            "studies", bool(checked.keys() & STUDY_PARAMETERS or defaults["studies"])
        )
        if isinstance(asked, bool):
            asked = STUDIES[chapter] if asked else []
        checked["studies"] = [
            check_choice("studies", each, tuple(STUDIES[chapter])) for each in asked
        ]
    if chapter in _MOST_STEPS and "steps" in checked:
        name = f"steps, all of which {chapter} holds in memory,"
        check_count(name, checked["steps"], 1000, _MOST_STEPS[chapter])
    return {"out_dir": f"outputs/{chapter}"} | defaults | checked
