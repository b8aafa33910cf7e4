import json
import logging
import os
import pickle
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from social_graphs import generate_social

import erg_graphdb as erg
from erg_graphdb import progress
from erg_graphdb.errors import DatabaseError, InputError
from erg_graphdb.formats import streaming
from erg_graphdb.inference import memory
from erg_graphdb.inference.tiling import partition
from erg_graphdb.inference.tiling.partition import TilePartitioner
from erg_graphdb.model import generator
from erg_graphdb.space import Space

POWER_LAW = erg.Kernels.power_law(0.8, 0.2)


def assert_same_labels(first, second):
    tables = (each.nodes.sort_values("id", ignore_index=True) for each in (first, second))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def move_to_antimeridian(graph):
    positions = graph.positions * 0.1 + [59, 178]
    positions[::100] = np.nan
    return replace(graph, ids=graph.ids.astype(str), positions=positions, space=Space.sphere())


@pytest.mark.parametrize("space", ["torus", "globe"])
@pytest.mark.filterwarnings("ignore:30 nodes have no location")
@pytest.mark.indexes
def test_labels_from_neo4j_equal_those_from_memory(db, space):
    graph = erg.generate(3000, POWER_LAW, mean_degree=12, torus=space == "torus")
    graph = move_to_antimeridian(graph) if space == "globe" else graph
    stored = db.store(graph, "g")
    result = erg.detect(stored, tile_nodes=800)
    assert (result.tile_count, result.community_count) == (4, 2)
    assert_same_labels(result, erg.detect(graph, tile_nodes=800))

    partitioner = TilePartitioner.from_positions(graph.positions[graph.located], graph.space)
    boxes = partitioner.get_halo_boxes(partitioner.build_tiles(800)[0], result.fit["halo"] / 4)
    listing = stored.within(*boxes).schema.build_query("pipeline/list_nodes")
    with db._connection.open_session(write=False) as session:
        plan = str(session.run(f"EXPLAIN {listing.text}", listing.parameters).consume().plan)
    assert len(boxes) > 1 and "NodeIndexSeek" in plan and "LabelScan" not in plan


@pytest.mark.parametrize("structure", ["groups", "territorial"])
def test_groups_and_territories_from_neo4j_equal_those_from_memory(db, monkeypatch, structure):
    monkeypatch.setattr(partition, "_MIN_HALO_NODE_LIMIT", 0)
    graph = generate_social("groups", 900)
    graph = replace(graph, weights=np.random.default_rng(0).integers(1, 4, graph.edge_count) * 1.0)
    options = {"structure": structure, "tile_nodes": 450}
    stored, in_memory = erg.detect(db.store(graph, "g"), **options), erg.detect(graph, **options)
    assert stored.structure == structure and stored.community_count > 1
    pd.testing.assert_frame_equal(stored.levels, in_memory.levels)
    for level in stored.levels["level"]:
        assert_same_labels(stored.select_level(level), in_memory.select_level(level))


@pytest.mark.parametrize("tile_nodes", [None, 500])
def test_agreement_reads_its_column_later_and_a_pickle_holds_no_password(
    neo4j_environment, neo4j_address, generate_graph, tile_nodes
):
    with erg.connect() as db:
        result = erg.detect(
            db.store(generate_graph(1000, mean_degree=15), "g"), tile_nodes=tile_nodes
        )
    assert result.agreement("planted")["overlap"] > 0.95
    with pytest.raises(InputError, match="absent"):
        result.agreement("absent")
    assert neo4j_address.password.encode() not in pickle.dumps(result)


def test_edges_that_leave_a_tile_obey_the_attachment(db):
    db.query(
        """CREATE (a:P {id: 'a', x: 0.0, y: 0.0}), (b:P {id: 'b', x: 900.0, y: 0.0}),
        (c:P {id: 'c', x: 900.0, y: 500.0}), (d:P {id: 'd', x: 1.0, y: 0.0}), (e:Other {id: 'e'}),
        (a)-[:T]->(b), (b)-[:T]->(a), (b)-[:T]->(a), (c)-[:T]->(a), (a)-[:T]->(d), (a)-[:T]->(e)"""
    )
    for reciprocated, expected in [(False, ["b", "c"]), (True, ["b"])]:
        stored = db.attach(label="P", types="T", key="id", reciprocated=reciprocated, replace=True)
        tile = stored.within(((-1, -1), (5, 5)))
        graph = tile.read()
        sources, target_ids = tile.read_outgoing_edges(graph, np.arange(2))
        assert (set(graph.ids[sources]), sorted(target_ids)) == ({"a"}, expected)


def test_a_large_stored_graph_is_tiled_by_default(db, generate_graph, monkeypatch, tmp_path):
    stored = db.store(generate_graph(3000, mean_degree=12), "g")
    peak_bytes = memory.estimate_peak_bytes(*stored.size(exact=True))
    monkeypatch.setattr(memory, "MAX_UNTILED_BYTES", peak_bytes - 1)
    monkeypatch.setattr(memory, "_MAX_TILE_BYTES", peak_bytes // 3)
    result = erg.detect(stored)
    assert result.tile_count > 1 and not result.has_edges and result.graph.edge_count == 0
    assert result.communities["size"].sum() == 3000
    assert result.communities["inside_links"].isna().all()
    with pytest.raises(InputError, match="holds no edges"):
        erg.write(result, tmp_path / "labels.graphml")

    db._connection.nodes_per_transaction = 1000
    stored.write(result)
    monkeypatch.setattr(memory, "get_available_bytes", lambda: peak_bytes - 1)
    reloaded = stored.result()
    assert_same_labels(reloaded, result)
    assert not reloaded.has_edges and reloaded.agreement("planted")["overlap"] > 0.97
    assert "Links inside" not in erg.write_report(reloaded, tmp_path / "report.html").read_text()


def test_the_commands_stream_and_tile(
    neo4j_environment, db, run, monkeypatch, tmp_path, assert_same_graph
):
    monkeypatch.setattr(generator, "_PAIRS_PER_CHUNK", 8000)
    monkeypatch.setattr(streaming, "CHUNK_NODE_COUNT", 500)
    assert run("generate", "--nodes", "3000", "--out", tmp_path / "files").status == 0
    expected = erg.read(tmp_path / "files")
    counts = f"3,000 nodes and {expected.edge_count:,} edges"
    assert counts in run("generate", "--nodes", "3000", "--graph", "made").out
    assert counts in run("import", tmp_path / "files", "--graph", "read").out
    for name in ("made", "read"):
        graph = db.graph(name).read()
        # Only a graph that was read from files records its input.
        assert graph.origin | {"input": None} == expected.origin | {"input": None}
        assert_same_graph(graph, replace(expected, origin=graph.origin))
        command = run(
            "detect", "--graph", name, "--tile-nodes", "1500", "--compare", "planted", "--json"
        )
        summary = json.loads(command.out)
        assert summary["tile_count"] == 2 and summary["agreement"]["overlap"] > 0.95


@pytest.mark.indexes
def test_a_stream_that_fails_part_way_leaves_nothing(
    db, generate_graph, take_snapshot, monkeypatch, tmp_path
):
    monkeypatch.setattr(streaming, "CHUNK_NODE_COUNT", 100)
    erg.write(generate_graph(), tmp_path)
    before = take_snapshot(db)
    with streaming.stream(tmp_path) as stream:

        def read_and_fail():
            yield next(stream.read_chunks())
            raise OSError("The disk is gone.")

        with pytest.raises(OSError, match="disk is gone"):
            db.store(replace(stream, read_chunks=read_and_fail), "g")
    assert db.graphs().empty and take_snapshot(db) == before


class WorkerKiller:
    """Once the first tile is done, kills a worker of the test's cluster that has another."""

    def __init__(self, client):
        self.client, self.pids, self.killed = client, client.run(os.getpid), []

    @contextmanager
    def track_step(self, description, total):
        yield self.kill_worker if description == "Solving the tiles" else lambda _: None

    def kill_worker(self, _):
        busy = [worker for worker, tasks in self.client.processing().items() if tasks]
        if busy and not self.killed:
            self.killed.append(self.pids[busy[0]])
            os.kill(self.killed[0], signal.SIGKILL)


def test_dask_changes_no_label_when_a_worker_dies_and_never_shows_the_password(
    db, neo4j_environment, neo4j_address, generate_graph, caplog, capfd
):
    graph = generate_graph(3000, mean_degree=12)
    stored = db.store(graph, "g")
    serial = erg.detect(stored, tile_nodes=500)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.DEBUG}
    with (
        caplog.at_level(logging.DEBUG),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        address = cluster.scheduler_address
        assert_same_labels(erg.detect(graph, tile_nodes=500, scheduler=address), serial)
        with progress.use_listener(killer := WorkerKiller(client)):
            assert_same_labels(erg.detect(stored, tile_nodes=500, scheduler=client), serial)
        assert killer.killed

        # Dask logs the arguments of a task that fails.
        config = replace(stored.handle().config, database="absent")
        broken = stored.within(((0, 0), (99, 99)))
        broken.handle = lambda: replace(stored.handle(), config=config)
        stored.within = lambda *boxes: broken
        with pytest.raises(DatabaseError, match="no database") as failure:
            erg.detect(stored, tile_nodes=500, scheduler=client)
        scheduler = cluster.scheduler
        # The dashboard displays these records.
        records = [scheduler.transition_log, scheduler.get_events(), scheduler.task_prefixes]
        records += [client.get_scheduler_logs(), client.get_worker_logs(), failure.value]
        output = repr(records) + caplog.text + "".join(capfd.readouterr())
    assert "erg-tile" in output and "Compute Failed" in output
    assert neo4j_address.password not in output
