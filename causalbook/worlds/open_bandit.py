"""Click logs of a fashion shop under two policies (Saito, Aihara, Matsutani and Narita, 2020)."""

import hashlib
from pathlib import Path

import pandas as pd

from causalbook._support.storage import data_dir

POLICIES = ("bts", "random")  # Bernoulli Thompson sampling, and items drawn uniformly
_CAMPAIGNS = ("men", "women")
_USER = [f"user_feature_{i}" for i in range(4)]


def locate(folder: str | None = None) -> Path:
    """``folder``, or else ``open-bandit`` in the data folder."""
    return Path(folder).expanduser().absolute() if folder else data_dir() / "open-bandit"


def _logs(folder: Path) -> dict[tuple[str, str], Path]:
    """The logs that are in ``folder``, by policy and campaign."""
    found = {}
    for campaign in _CAMPAIGNS:
        for policy in POLICIES:
            path = folder / policy / campaign / f"{campaign}.csv"
            if path.is_file():
                found[policy, campaign] = path
    return found


def _items(log: Path) -> Path:
    """The file beside a log that describes its items."""
    return log.with_name("item_context.csv")


def checksum(folder: Path) -> str | None:
    """An MD5 of the MD5s of the files in ``folder``, or ``None`` unless both policies have logs."""
    logs = _logs(folder)
    digest = hashlib.md5()
    for log in logs.values():
        for path in (log, _items(log)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "md5").digest())
    policies = {policy for policy, _ in logs}
    return digest.hexdigest() if policies == set(POLICIES) else None


def _read(log: Path) -> pd.DataFrame:
    """One log's impressions, each with the first feature of its item."""
    wanted = ["timestamp", "item_id", "position", "click", *_USER]
    try:
        shown = pd.read_csv(log, usecols=wanted, dtype=dict.fromkeys(_USER, "category"))
        items = pd.read_csv(_items(log), usecols=["item_id", "item_feature_0"])
        shown["timestamp"] = pd.to_datetime(shown.timestamp, format="ISO8601", utc=True)
    except ValueError as error:
        raise ValueError(f"{log} is not as the Open Bandit release has it: {error}") from error
    return shown.merge(items, on="item_id").drop(columns="item_id")


def load(folder: Path) -> pd.DataFrame:
    """The men's and women's campaigns in time order, with user, item and position features."""
    parts = [
        _read(log).assign(policy=policy, campaign=campaign)
        for (policy, campaign), log in _logs(folder).items()
    ]
    table = pd.concat(parts).sort_values("timestamp", kind="stable", ignore_index=True)
    categories = ["position", "campaign", *_USER]
    return table.astype(dict.fromkeys(categories, "category"))
