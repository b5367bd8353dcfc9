"""Bank Marketing (Moro, Cortez and Rita, 2014; UCI repository, CC BY 4.0): calls in date order."""

from pathlib import Path

import pandas as pd

from causalbook._support.storage import data_dir
from causalbook._support.thinning import evenly_spaced


def locate() -> Path:
    """Where the table belongs in the data folder, whether or not it is there."""
    return data_dir() / "bank" / "bank-additional-full.csv"


def load(most_rows: int = 10**6) -> pd.DataFrame:
    """The calls, thinned evenly, without ``duration``, which is known only after a call."""
    table = pd.read_csv(locate(), sep=";").drop(columns="duration")
    return table.iloc[evenly_spaced(len(table), most_rows)].reset_index(drop=True)
