"""A pickle that is written today names no private class, so that private modules can move."""

import io
import pickle
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from causalbook import audit
from causalbook.stability import advise
from tests.released.test_format3 import MAKER, STORED

API = (Path(__file__).parents[2] / "book" / "api.md").read_text()
NETWORKS = re.search(r"automodule:: (\S+\.methods)\n +:members: (.*)", API)
PUBLIC = {resolve_name(name) for name in re.findall(r"autoclass:: (\S+)", API)}
PUBLIC |= {resolve_name(f"{NETWORKS[1]}.{name}") for name in NETWORKS[2].split(", ")}


def private_names(content):
    """What a pickle asks of this package, other than the classes on the API page."""
    asked = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            found = super().find_class(module, name)
            if module.startswith("causalbook") and found not in PUBLIC:
                asked.add(f"{module}.{name}")
            return found

    Watcher(io.BytesIO(content)).load()
    return asked


def test_the_watcher_sees_the_private_classes_of_format_3():
    assert "causalbook.tally.Tally" in private_names(STORED["models"]["readout, fit"]["pickle"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("models", ["stream_models", "table_models"])
def test_a_new_model_names_no_private_class_and_opens_as_it_was(models):
    for name, model, rows in MAKER[models]():
        content = pickle.dumps(model)
        assert not private_names(content), name
        expected = MAKER["predictions"](model, rows.get("X"))
        assert not private_names(pickle.dumps(model)), f"{name}, once it has been asked"
        opened = MAKER["predictions"](pickle.loads(content), rows.get("X"))
        np.testing.assert_array_equal(opened, expected, name)


def test_a_model_of_format_3_is_stored_again_with_no_private_class():
    for name, stored in STORED["models"].items():
        assert not private_names(pickle.dumps(pickle.loads(stored["pickle"]))), name


def test_a_report_and_advice_name_no_private_class():
    table = MAKER["shop_table"]()
    for result in (audit(table, time="day"), advise(table, time="day")):
        assert not private_names(pickle.dumps(result))
