"""Graphs, results and database snapshots that the database tests share."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb import progress
from erg_graphdb.database.templates import Query


@pytest.fixture(scope="session")
def generate_graph():
    def generate_graph(node_count=300, **options):
        return erg.generate(node_count, erg.Kernels.step(0.8, 0.2), **{"mean_degree": 8} | options)

    return generate_graph


@pytest.fixture(scope="session")
def build_result():
    """Build a result with the given columns, and constants in the others."""

    def build_result(graph, **columns):
        constants = {"community": 0, "confidence": 0.75, "region": 0, "cell": 0}
        cells = {"cell": [0, 1], "size": [3, 2], "good": [True, False]}
        cells |= {"reason": ["agrees", "too few"], "region": pd.array([0, None])}
        return erg.Result(
            graph=graph,
            nodes=pd.DataFrame({"id": graph.ids} | constants | columns),
            cells=pd.DataFrame(cells | dict.fromkeys(graph.space.axes, (0.5, 1.5))),
            kernels=pd.DataFrame({"start": [0.0, 1.0], "end": [1.0, np.inf], "f": [0.8, 0.0]}),
            structure="intermixed",
            finding="Two communities.",
            did_converge=True,
            configuration={"method": "default", "random_seed": 7},
            fit={"contrast": 0.6},
            timings={"count": 0.25},
        )

    return build_result


@pytest.fixture(scope="session")
def assert_same_graph():
    """Assert bitwise equality, regardless of row order."""

    def assert_equal(actual, expected):
        assert (actual.space, actual.origin) == (expected.space, expected.origin)
        rows = expected.ids.get_indexer(actual.ids)
        assert sorted(rows) == list(range(expected.node_count))
        assert [(type(each), each) for each in actual.ids.tolist()] == [
            (type(each), each) for each in expected.ids[rows].tolist()
        ]
        assert actual.positions.tobytes() == expected.positions[rows].tobytes()
        reordered = erg.SpatialGraph.from_arrays(
            expected.ids, expected.positions, expected.space, *rows[actual.edges].T, actual.weights
        )
        assert np.array_equal(reordered.edges, expected.edges)
        assert np.array_equal(reordered.weights, expected.weights)

    return assert_equal


@pytest.fixture(scope="session")
def take_snapshot():
    """Everything in a database: nodes, relationships, indexes and constraints."""

    def take_snapshot(db):
        queries = {
            "nodes": "MATCH (n) RETURN elementId(n) AS key, [labels(n), properties(n)] AS value",
            "relationships": """MATCH (a)-[r]->(b) RETURN elementId(r) AS key,
                [elementId(a), type(r), elementId(b), properties(r)] AS value""",
            "indexes": "SHOW INDEXES YIELD name AS key, createStatement AS value",
            "constraints": "SHOW CONSTRAINTS YIELD name AS key, createStatement AS value",
        }
        # Not db.query, which would first complete an interrupted write.
        with db._connection.open_session(write=False) as session:
            return {name: dict(session.run(text).values()) for name, text in queries.items()}

    return take_snapshot


@pytest.fixture
def read_values(db):
    """Return the values of a property by node id, for the nodes that have it."""

    def read_property(name, label="demo"):
        text = f"MATCH (n:{label}) WHERE n[$name] IS NOT NULL RETURN n.id, n[$name]"
        with db._connection.open_session(write=False) as session:
            return dict(session.run(text, name=name).values())

    return read_property


@pytest.fixture
def create_people(db):
    """Create a path of the user's own `Person` nodes, all with `active` true."""

    def create_path(node_count):
        db.query(
            """UNWIND range(0, $count - 1) AS i
            CREATE (n:Person {id: i, at: point({x: i, y: i % 3}), active: true})
            WITH collect(n) AS nodes UNWIND range(1, $count - 1) AS i
            WITH nodes[i - 1] AS a, nodes[i] AS b CREATE (a)-[:KNOWS]->(b)""",
            count=node_count,
        )

    return create_path


@pytest.fixture
def wait_until_blocked(db):
    """Wait until some transaction waits for a lock. Fails if `future` finishes first."""

    def wait_for_block(future):
        query = Query("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'")
        while not db._connection.run_read(query):
            assert not future.done(), future.result()
            time.sleep(0.01)

    return wait_for_block


class Listener:
    """Collects log messages and warnings, and calls `actions[step]` whenever the step advances."""

    def __init__(self, caplog, recwarn):
        self.caplog, self.recwarn, self.steps, self.actions = caplog, recwarn, [], {}

    @property
    def messages(self):
        return self.caplog.messages + [str(warning.message) for warning in self.recwarn]

    @contextmanager
    def track_step(self, description, total):
        self.steps.append(description)
        yield lambda _: self.actions.get(description, lambda: None)()


@pytest.fixture
def listener(caplog, recwarn):
    caplog.set_level("INFO", "erg_graphdb")
    with progress.use_listener(listener := Listener(caplog, recwarn)):
        yield listener


KILL_SCRIPT = """
import json, os, signal, sys
from contextlib import contextmanager
import pandas as pd
import erg_graphdb as erg
from erg_graphdb import progress

step, code, limit = json.loads(sys.argv[1])

def kill_process(_=None):
    os.kill(os.getpid(), signal.SIGKILL)

class KillingListener:
    @contextmanager
    def track_step(self, description, total):
        if description == step and total is None:
            kill_process()
        yield kill_process if description == step else lambda _: None

with erg.connect() as db, progress.use_listener(KillingListener()):
    db._connection.nodes_per_transaction = limit
    exec(code)
"""


@pytest.fixture
def run_and_kill(neo4j_environment):
    """Run code with `db` in a process that is killed after the first batch of a step.

    `limit` is the number of nodes that the client assumes to fit in one transaction.
    """

    def run_code(step, code, *, limit):
        command = [sys.executable, "-c", KILL_SCRIPT, json.dumps([step, code, limit])]
        process = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert process.returncode == -signal.SIGKILL, process.stderr

    return run_code
