"""Click logs of a fashion shop under two policies (Saito, Aihara, Matsutani and Narita, 2020)."""

import hashlib
from pathlib import Path

import pandas as pd

from causalbook._support.storage import data_dir

POLICIES = ("bts", "random")
_USER = [f"user_feature_{i}" for i in range(4)]


def locate(folder: str | None = None) -> Path:
    """``folder``, or else ``open-bandit`` in the data folder."""
    return Path(folder).expanduser().absolute() if folder else data_dir() / "open-bandit"


def _files(folder: Path) -> dict[tuple[str, str], Path]:
    paths = {
        (policy, campaign): folder / policy / campaign / f"{campaign}.csv"
        for campaign in ("men", "women")
        for policy in POLICIES
    }
    return {key: path for key, path in paths.items() if path.is_file()}


def checksum(folder: Path) -> str | None:
    """A digest of the logs in ``folder``, or ``None`` unless both policies have some."""
    files, digest = _files(folder), hashlib.md5()
    for log in files.values():
        for path in (log, log.with_name("item_context.csv")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "md5").digest())
    return digest.hexdigest() if {policy for policy, _ in files} == set(POLICIES) else None


def load(folder: Path) -> pd.DataFrame:
    """The men's and women's campaigns in time order, with user, item and position features."""
    wanted, parts = ["timestamp", "item_id", "position", "click", *_USER], []
    for (policy, campaign), path in _files(folder).items():
        try:
            log = pd.read_csv(path, usecols=wanted, dtype=dict.fromkeys(_USER, "category"))
            items = pd.read_csv(
                path.with_name("item_context.csv"), usecols=["item_id", "item_feature_0"]
            )
            log["timestamp"] = pd.to_datetime(log.timestamp, format="ISO8601", utc=True)
        except ValueError as error:
            raise ValueError(f"{path} is not as the Open Bandit release has it: {error}") from error
        parts.append(log.merge(items, on="item_id").assign(policy=policy, campaign=campaign))
    logs = pd.concat(parts).sort_values("timestamp", kind="stable", ignore_index=True)
    levels = dict.fromkeys(["position", "campaign", *_USER], "category")
    return logs.drop(columns="item_id").astype(levels)
