"""Random interleavings of the user's edits with attach, write, `remove_run`, replace and drop.

The model tracks who wrote each value, independently of the product. All values are 0 or 1, so the
user's often equal a run's, which is when ownership is hardest to get right.
"""

import random
from collections import Counter
from contextlib import suppress

import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.database.templates import Query
from erg_graphdb.errors import InputError

NODE_COUNT = 8
STEP_COUNT = 45
PROPERTIES = ("community", "region")
ATTACHMENTS = {"people": "Person", "customers": "Customer", "view": "town"}
USER, IMPORT = "user", "import"


class Model:
    def __init__(self, db, build_result, seed):
        self.db, self.build_result, self.rng = db, build_result, random.Random(seed)
        self.next_id = self.import_count = 0
        self.authors = {}
        """For each (node id, property) with a value: USER, IMPORT or a run's id, and the value."""
        self.graphs, self.run_columns, self.added_link_count = {}, {}, 0
        self.overwritten_runs, self.outcomes = set(), Counter()
        self.run_cypher(
            """UNWIND $ids AS id
            CREATE (n:Person:Customer {id: id, at: point({x: id, y: 0}), active: true})
            WITH collect(n) AS nodes WITH nodes[0] AS a, nodes[1] AS b CREATE (a)-[:LINK]->(b)""",
            ids=self.allocate_ids(NODE_COUNT),
        )
        self.town_ids = self.allocate_ids(NODE_COUNT)
        self.import_town()
        for name in ATTACHMENTS:
            self.attach_graph(name)

    def run_cypher(self, text, **parameters):
        return self.db._connection.run_write(Query(text, parameters))

    def allocate_ids(self, count):
        self.next_id += count
        return list(range(self.next_id - count, self.next_id))

    def read_nodes(self):
        query = "MATCH (n:Person|town) RETURN n.id, properties(n)"
        return dict(map(tuple, self.run_cypher(query)))

    def choose_graph(self):
        return self.rng.choice(sorted(self.graphs))

    def edit_value(self):
        nodes = self.read_nodes()
        key, name = self.rng.choice(sorted(nodes)), self.rng.choice(PROPERTIES)
        old_value = nodes[key].get(name)
        author = self.authors.get((key, name), (None,))[0]
        # Setting a value to itself is no edit, and an imported column is dropped with its graph.
        if author == IMPORT:
            return
        value = self.rng.choice([0, 1]) if old_value is None else old_value + 2
        self.run_cypher(f"MATCH (n:Person|town {{id: $id}}) SET n.{name} = $v", id=key, v=value)
        self.authors[key, name] = (USER, value)

    def add_node(self):
        (key,), value = self.allocate_ids(1), self.rng.choice([0, 1, None])
        self.run_cypher(
            "CREATE (:Person {id: $id, at: point({x: $id, y: 0}), active: true, region: $value})",
            id=key,
            value=value,
        )
        if value is not None:
            self.authors[key, "region"] = (USER, value)

    def add_link(self):
        if "town" in self.graphs:
            query = "MATCH (a:town {id: $a}), (b:town {id: $b}) CREATE (a)-[:LINK]->(b)"
            self.run_cypher(query, a=self.town_ids[0], b=self.town_ids[-1])
            self.added_link_count += 1

    def remove_user_data(self):
        """Without this, the first addition would block every later drop and replacement."""
        query = "MATCH (:town {id: $a})-[r]->({id: $b}) DELETE r"
        self.run_cypher(query, a=self.town_ids[0], b=self.town_ids[-1])
        self.added_link_count = 0
        for (key, name), (author, _) in list(self.authors.items()):
            if author == USER and key in self.town_ids:
                self.run_cypher(f"MATCH (n:town {{id: $id}}) REMOVE n.{name}", id=key)
                del self.authors[key, name]

    def toggle_nodes(self):
        keys = self.rng.sample(range(2, self.next_id), 3)
        self.run_cypher("MATCH (n:Person) WHERE n.id IN $ids SET n.active = NOT n.active", ids=keys)

    def attach_graph(self, name=None):
        name = name or self.rng.choice(sorted(ATTACHMENTS))
        if name == "view" and "town" not in self.graphs:
            return
        filters = [(), f"id <> {self.town_ids[3]}"] if name == "view" else [(), "active = true"]
        self.graphs[name] = self.db.attach(
            name,
            label=ATTACHMENTS[name],
            key="id",
            node_filter=self.rng.choice(filters),
            replace=True,
        )

    def write_labels(self):
        name, rng = self.choose_graph(), self.rng
        graph = self.graphs[name].read_nodes()
        if rng.random() < 0.3:
            self.toggle_nodes()
        members = set(self.graphs[name].read_nodes().ids)
        columns = {
            column: [rng.choice([0, 1]) for _ in graph.ids]
            for column in rng.choice([PROPERTIES, PROPERTIES[:1]])
        }
        own_runs = {run for run, (owner, _) in self.run_columns.items() if owner == name}
        conflicts = [
            key
            for (key, column), (author, _) in self.authors.items()
            if key in members and column in columns and author not in own_runs
        ]
        overwrite = rng.random() < 0.4
        self.db._connection.nodes_per_transaction = rng.choice([1000, 1000, 7])
        try:
            result = self.build_result(graph, **columns)
            run = self.graphs[name].write(result, list(columns), overwrite=overwrite)
        except InputError:
            assert conflicts and not overwrite
            self.outcomes["refused write"] += 1
            return
        finally:
            self.db._connection.nodes_per_transaction = 1000
        assert overwrite or not conflicts
        self.outcomes["write"] += 1
        self.run_columns[run] = (name, list(columns))
        for (key, column), (author, _) in list(self.authors.items()):
            if column in columns and (key in members or author in own_runs):
                del self.authors[key, column]
                self.overwritten_runs.add(author)
        nodes = self.read_nodes()
        for column, values in columns.items():
            for key, value in zip(graph.ids, values, strict=True):
                # A node that has just left the filter may or may not get its label.
                is_new = column in nodes.get(key, ()) and (key, column) not in self.authors
                if key in members or is_new:
                    self.authors[key, column] = (run, value)

    def remove_run(self):
        if self.run_columns:
            run = self.rng.choice(list(self.run_columns))
            self.graphs[self.run_columns.pop(run)[0]].remove_run(run)
            self.authors = {key: each for key, each in self.authors.items() if each[0] != run}
            self.outcomes["removal"] += 1

    def import_town(self):
        nodes = pd.DataFrame({"id": self.town_ids, "x": range(NODE_COUNT), "y": 0})
        if has_region := self.import_count % 2:
            nodes["region"] = 0
        edges = pd.DataFrame({"source": self.town_ids[:-1], "target": self.town_ids[1:]})
        graph = erg.SpatialGraph.from_frames(nodes, edges)
        if stored := self.delete_town(lambda: self.db.store(graph, "town", replace=True)):
            self.graphs["town"] = stored
            self.import_count += 1
            for key in self.town_ids if has_region else ():
                self.authors[key, "region"] = (IMPORT, 0)

    def drop_graph(self):
        if len(self.graphs) == 1:
            return
        if (name := self.choose_graph()) != "town":
            self.db.drop(name)
            self.forget_graph(name)
        else:
            self.delete_town(lambda: self.db.drop("town") or True)

    def delete_town(self, delete):
        user_values = [
            (key, name)
            for (key, name), (author, _) in self.authors.items()
            if author == USER and key in self.town_ids
        ]
        # A value in an imported column belongs to the import, whoever has edited it.
        has_region = self.import_count % 2 == 0
        additions = [key for key, name in user_values if not (name == "region" and has_region)]
        with suppress(InputError):
            result = delete()
            assert not additions and not self.added_link_count
            self.outcomes["deletion"] += "town" in self.graphs
            self.forget_graph("town")
            for key in [key for key in self.authors if key[0] in self.town_ids]:
                self.overwritten_runs.add(self.authors.pop(key)[0])
            return result
        assert additions or self.added_link_count
        self.outcomes["refused deletion"] += 1
        return None

    def forget_graph(self, name):
        self.graphs.pop(name, None)
        self.run_columns = {run: each for run, each in self.run_columns.items() if each[0] != name}

    def assert_invariants(self):
        actual = {
            (key, name): properties[name]
            for key, properties in self.read_nodes().items()
            for name in PROPERTIES
            if name in properties
        }
        # No value of the user's is gone, and no value of a replaced run remains.
        assert actual == {key: value for key, (_, value) in self.authors.items()}
        query = "MATCH (n:town)-[r]->() RETURN count(r)"
        link_count = NODE_COUNT - 1 + self.added_link_count if "town" in self.graphs else 0
        assert self.run_cypher(query)[0][0] == link_count

        for name in {owner for owner, _ in self.run_columns.values()}:
            table = self.graphs[name].runs()
            for run in table["run"][table["state"] == "current"]:
                # No other run of the graph has a value in a current run's properties.
                authors = {
                    author
                    for (_, column), (author, _) in self.authors.items()
                    if column in self.run_columns[run][1]
                }
                assert not authors & set(table["run"]) - {run}
                # Nor has any operation replaced or deleted some of its values.
                assert run not in self.overwritten_runs


@pytest.mark.filterwarnings("ignore::erg_graphdb.errors.ErgWarning")
@pytest.mark.parametrize("seed", [0, 1])
def test_no_user_value_is_lost_and_no_current_run_is_mixed(db, build_result, seed):
    model = Model(db, build_result, seed)
    weights = {
        model.write_labels: 8,
        model.edit_value: 3,
        model.remove_run: 2,
        model.attach_graph: 2,
        model.import_town: 2,
        model.toggle_nodes: 1,
        model.add_node: 1,
        model.add_link: 1,
        model.remove_user_data: 1,
        model.drop_graph: 1,
    }
    for step in model.rng.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        print(step.__name__)
        step()
        model.assert_invariants()
    assert all(model.outcomes[name] for name in ("write", "refused write", "removal"))
