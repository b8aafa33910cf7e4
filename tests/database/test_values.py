import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.errors import ErgWarning


def store_and_export(db, **columns):
    nodes = pd.DataFrame({"id": [0, 1], "x": [0.0, 1.0]} | columns)
    edges = pd.DataFrame({"source": [0], "target": [1]})
    exported = db.store(erg.SpatialGraph.from_frames(nodes, edges), "g").export()
    return exported.to_frames()[0].sort_values("id", ignore_index=True)


@pytest.mark.filterwarnings("error::erg_graphdb.errors.ErgWarning")
def test_times_survive_an_import_and_an_export(db):
    nanoseconds = pd.to_datetime(["2024-01-31 12:00:00.123456789", "1969-12-31 23:59:59.999999999"])
    extremes = pd.Series(np.array(["9999-12-31T23:59:59", "0001-01-01"], dtype="datetime64[us]"))
    columns = {
        "nanoseconds": nanoseconds,
        "zoned": nanoseconds.tz_localize("Asia/Tokyo"),
        "extremes": extremes,
        "utc_extremes": extremes.dt.tz_localize("UTC"),
        "days": [datetime.date.max, datetime.date.min],
        "durations": pd.to_timedelta([1, -(10**18) - 1], unit="ns"),
        "arrays": [nanoseconds.to_numpy(), extremes.to_numpy()],
    }
    exported = store_and_export(db, **columns)
    columns["arrays"] = [list(nanoseconds), list(extremes)]
    for name, expected in columns.items():
        assert exported[name].tolist() == list(expected), name


def test_values_without_a_property_type_are_stored_as_text_with_a_warning(db):
    with pytest.warns(ErgWarning) as records:
        exported = store_and_export(
            db,
            price=[decimal.Decimal("0.10"), decimal.Decimal("12345678901234567890.5")],
            distant=pd.Series(np.array(["12000-01-01", "2024-01-01"], dtype="datetime64[s]")),
        )
    assert exported["price"].tolist() == [0.1, "12345678901234567890.5"]
    assert exported["distant"].tolist() == ["12000-01-01T00:00:00", datetime.datetime(2024, 1, 1)]
    assert sorted(str(record.message).split("'")[1] for record in records) == ["distant", "price"]


def test_times_without_a_python_type_are_returned_as_text_with_a_warning(db):
    expected = {
        "date": "+10000-01-01",
        "localdatetime": "-0044-03-15T12:00:00.000000001",
        "datetime": "+999999999-12-31T00:00:00Z",
        "localtime": "12:00:00.000000001",
        "duration": "P1Y2M",
    }
    properties = ", ".join(f"{name}: {name}('{text}')" for name, text in expected.items())
    db.query(
        f"""CREATE (:P {{id: 1, x: 0, {properties},
        days: [date('0000-01-01'), date('2024-01-01')]}})-[:R]->(:P {{id: 2, x: 1}})"""
    )
    expected["days"] = ["0000-01-01", datetime.date(2024, 1, 1)]
    stored = db.attach()
    with pytest.warns(ErgWarning, match="returned as ISO 8601 text"):
        exported = stored.export().to_frames()[0].set_index("id").loc[1]
        named = stored.read(("date",)).attributes["date"].dropna()
        row = db.query("MATCH (n:P {id: 1}) RETURN n, n.date AS date").iloc[0]
    assert exported[list(expected)].to_dict() == expected
    assert row["n"] == expected | {"id": 1, "x": 0}
    assert [row["date"], *named] == [expected["date"]] * 2


def test_an_export_keeps_properties_whose_names_collide_with_its_columns(db):
    db.query("CREATE (:P {k: 1, x: 0, id: 'a', id_: 'b'})-[:R]->(:P {k: 2, x: 1})")
    exported = db.attach(key="k").export().to_frames()[0].set_index("id")
    assert exported.loc[1, ["id__", "id_"]].tolist() == ["a", "b"]
