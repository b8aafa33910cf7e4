import datetime

import pytest

from erg_graphdb.database.filters import Condition, parse_filters
from erg_graphdb.errors import ErgWarning, InputError

INJECTION = "x' OR true OR n.`a` = '"
NODES = """
UNWIND [
  {id: 0, size: 40, kind: 'call', on: true, at: datetime('2024-01-01T00:00Z'), text: '100'},
  {id: 1, size: '50', kind: 'sms', on: 'true', at: localdatetime('2024-06-01T12:00'), text: '30'},
  {id: 2, size: 9.5, kind: 'a, b OR c', on: false, at: date('2023-12-31'), text: '9'},
  {id: 3, size: '9007199254740993', kind: 7, at: datetime('2024-01-01T09:00[Asia/Tokyo]')},
  {id: 4, kind: $injection, at: '2024-02-01 06:00', hour: time('13:00+01:00')},
  {id: 5, hour: localtime('12:00')}
] AS row
CREATE (n:P) SET n = row, n.x = row.id CREATE (n)-[:R]->(n)
"""


def test_filters_match_across_types_and_time_zones(db):
    db.query(NODES, injection=INJECTION)
    for node_filter, expected in [
        ("size >= 40", [0, 1, 3]),
        ("size = 9007199254740993", [3]),
        ("size NOT IN (40, 50)", [2, 3]),
        ("text >= 30", [0, 1]),
        ("on = true", [0, 1]),
        ("at >= 2024-01-01", [0, 1, 3, 4]),
        ("at = 2024-01-01T01:00+01:00", [0, 3]),
        (("at", "in", [datetime.date(2023, 12, 31), datetime.datetime(2024, 2, 1, 6)]), [2, 4]),
        ("hour = 12:00Z", [4, 5]),
        ("hour > 08:00+09:00", [4, 5]),
        ("kind in [sms, 'a, b OR c', 7]", [1, 2, 3]),
        (["size IS NULL or size < 10", ("kind", "IS NOT NULL")], [2, 4]),
        (("kind", "=", INJECTION), [4]),
    ]:
        db.attach("g", node_filter=node_filter, replace=True)
        stored = db.graph("g")
        assert sorted(stored.read().ids) == expected, node_filter
    assert "OR true" not in stored.schema.build_query("pipeline/list_nodes").text


def test_values_that_a_filter_cannot_compare_are_reported_at_each_read(db):
    db.query("CREATE (a:P {id: 0, x: 0})-[:R {seconds: 40}]->(:P {id: 1, x: 1})")
    stored = db.attach(relationship_filter="seconds >= 30")
    db.query("MATCH (a:P {id: 0}), (b:P {id: 1}) CREATE (a)-[:R {seconds: 'n/a'}]->(b)")
    with pytest.warns(ErgWarning, match="1 edges have a 'seconds' that is not a number.*'n/a'"):
        assert stored.read().edge_count == 1


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "a =",
        "a IN []",
        "a IN [1,]",
        "a = 1 OR 2",
        "a = 1 AND b = 2",
        "a IS NULL AND b IS NULL",
    ],
)
def test_invalid_syntax_is_refused(text):
    with pytest.raises(InputError, match="filter"):
        parse_filters(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name = O'Brien", ("name", "=", "O'Brien")),
        ("state == OR", ("state", "=", "OR")),
        ("home town!=Trinidad and Tobago", ("home town", "<>", "Trinidad and Tobago")),
        ('`a>b` <= "it\'s"', ("a>b", "<=", "it's")),
        ("name = ''", ("name", "=", "")),
    ],
)
def test_names_and_values_are_taken_literally(text, expected):
    ((comparison,),) = parse_filters(text)
    assert (comparison.property, comparison.operator, comparison.value) == expected


def test_records_round_trip_and_keep_format_1():
    record = {"property": "at", "operator": ">=", "value": "2024-01-01", "constructor": "date"}
    assert Condition.from_record(record).to_record() == record
    condition = Condition(tuple(parse_filters("a IN [1, 2] OR b IS NULL")[0]))
    assert Condition.from_record(condition.to_record()) == condition
    corrupt = Condition.from_record(record | {"operator": "= 1 OR true OR 1 ="})
    with pytest.raises(InputError, match="corrupt"):
        corrupt.build_predicate("n", repr)
