"""Trip logs, origin-destination matrices and genomic bins, as files and as DataFrames."""

import io

import numpy as np
import pandas as pd
import pytest

import erg_graphdb as erg
from erg_graphdb.formats import delimited

STATIONS = {"007": (52.37, 4.89), "012": (50.85, 4.35), "031": (48.86, 2.35)}
TRIPS = [("012", "007"), ("007", "012"), ("007", "012"), ("031", "012"), ("031", "031")]
TRIP_WEIGHTS = {("007", "012"): 3, ("012", "031"): 1}
BIKE_COLUMNS = "start_station_id,end_station_id,start_lat,start_lng,end_lat,end_lng"
ZONES = "id,x\nc,0\na,1\nb,2\n"
ZONE_WEIGHTS = {("a", "b"): 5, ("b", "c"): 4}
BINS = "chrom\tstart\tend\n" + "".join(
    f"{name}\t{start}\t{start + 10}\n" for name in ("chr1", "chr2") for start in (0, 10, 20)
)
PIXELS = "bin1_id\tbin2_id\tcount\tbalanced\n0\t1\t9\t\n1\t4\t2\t0.1\n3\t4\t7\t0.5\n4\t5\t6\t\n"


def format_trips(header=BIKE_COLUMNS, trips=TRIPS):
    rows = (",".join(map(str, [*pair, *STATIONS[pair[0]], *STATIONS[pair[1]]])) for pair in trips)
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("header", "options"),
    [
        (BIKE_COLUMNS, {}),
        ("Origin,Destination,Origin Latitude,Origin Longitude,Destination Latitude,"
         "Destination Longitude", {}),
        ("from,to,lat1,lon1,lat2,lon2", {}),
        ("p,q,r,s,t,u", {"source": "p", "target": "q", "latitude": "r,t", "longitude": "s,u"}),
    ],
)  # fmt: skip
def test_trip_table_provides_its_nodes(read_files, get_edge_weights, header, options):
    text = format_trips(header)
    frame = pd.read_csv(io.StringIO(text), dtype=dict.fromkeys(header.split(",")[:2], str))
    graphs = read_files({"t.csv": text}, **options), erg.SpatialGraph.from_frames(frame, **options)
    for graph in graphs:
        assert dict(zip(graph.ids, map(tuple, graph.positions), strict=True)) == STATIONS
        assert (graph.space.kind, get_edge_weights(graph)) == ("sphere", TRIP_WEIGHTS)


def test_trip_table_of_many_batches_is_robust_to_outliers(
    read_files, get_edge_weights, monkeypatch
):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 1024)
    text = format_trips(trips=TRIPS[:3] * 100 + TRIPS).replace("50.85,4.35", "0,0", 1)
    with pytest.warns(erg.ErgWarning, match="disagree on the position of 1 nodes, such as '012'"):
        graph = read_files({"t.csv": text})
    assert graph.positions.tolist() == [list(position) for position in STATIONS.values()]
    assert get_edge_weights(graph) == TRIP_WEIGHTS | {("007", "012"): 303}


@pytest.mark.parametrize("row", ["007,,52.37,4.89,52.4,4.9", "007,NA,52.37,4.89,NA,NA"])
def test_trip_with_a_blank_endpoint(read_files, get_edge_weights, row):
    files = {"t.csv": format_trips() + row}
    with pytest.raises(erg.InputError, match=r"row 7: the edge has no end_station_id.*'drop'"):
        read_files(files)
    graph = read_files(files, invalid_edges="drop")
    assert (graph.node_count, get_edge_weights(graph)) == (3, TRIP_WEIGHTS)


def test_trip_ids_that_differ_in_encoding_or_only_share_a_position(read_files):
    rows = ["Le Mans,b,48,0,49,1", "Le\xa0Mans,b,48,0,49,1", "Le Mans,B,48,0,49,1"]
    with pytest.warns(erg.ErgWarning, match="2 ids share a position.*'b', 'B'"):
        graph = read_files({"t.csv": "\n".join([BIKE_COLUMNS, *rows])})
    assert (graph.ids.tolist(), graph.weights.tolist()) == (["B", "Le Mans", "b"], [1, 2])


def test_located_missing_marker_is_a_node(read_files):
    graph = read_files({"t.csv": format_trips().replace("031", "NA")})
    assert graph.ids.tolist() == ["007", "012", "NA"]


@pytest.mark.parametrize("dtype", [int, float])
def test_numeric_trip_ids_and_weight_column(read_files, get_edge_weights, dtype):
    frame = pd.read_csv(io.StringIO(format_trips()), dtype={"end_station_id": dtype})
    graph = erg.SpatialGraph.from_frames(None, frame.assign(trips=10))
    assert get_edge_weights(graph) == {(7, 12): 30, (12, 31): 10}
    graph = read_files({"t.csv": frame.to_csv(index=False)})
    assert get_edge_weights(graph) == {(7, 12): 3, (12, 31): 1}


def test_trip_table_without_a_header(read_files, get_edge_weights):
    options = {"source": "column_1", "target": "column_2"}
    options |= {"latitude": "column_3,column_5", "longitude": "column_4,column_6"}
    graph = read_files({"t.csv": format_trips().partition("\n")[2]}, **options)
    assert get_edge_weights(graph) == TRIP_WEIGHTS


def test_trips_without_ids_are_joined_by_position(read_files):
    graph = read_files({"t.csv": "x1,y1,x2,y2\n0,0,3,4\n0.0,0,3,4\n3,4,5,5\n"})
    assert graph.ids.tolist() == ["0 0", "3 4", "5 5"]
    assert graph.weights.tolist() == [2, 1]


def test_trip_table_with_a_node_table_uses_that(read_tables, get_edge_weights):
    graph = read_tables("id,x\n007,0\n012,1\n031,2\n099,3\n", format_trips())
    assert (graph.space.kind, graph.node_count) == ("box", 4)
    assert get_edge_weights(graph) == TRIP_WEIGHTS


@pytest.mark.parametrize(
    "matrix",
    [
        ",a,b,c\na,9,2,0\nb,3,0,4\nc,0,0,1\n",
        "origin,b,c,a\nc,4,,\na,5,,\n",
        "From / To;a;b;c;Total\na;0;5;0;5\nb;5;0;4;9\nc;0;4;0;4\nTotal;5;9;4;18\n",
        '"b" "a" "c"\n"a" 5 0 0\n"b" 0 0 4\n"c" 0 0 0\n',
        "a,b,c\n0,5,0\n5,0,4\n0,4,0\n",
        "Trips by zone\n\n,zone,name,A,B,C,\n,a,Pier,0,5,0,\n,b,Park,0,0,4,\n",
        "sep=;\n0;0;4;\n0;0;5;\n4;5;0;\n",
        "0 0 4\n0 0 5\n4 5 0\n",
    ],
)
def test_matrix_file(read_tables, get_edge_weights, matrix):
    assert get_edge_weights(read_tables(ZONES, matrix)) == ZONE_WEIGHTS


@pytest.mark.parametrize("has_labels", [True, False])
def test_matrix_with_numeric_ids(read_tables, tmp_path, has_labels):
    generator = np.random.default_rng(0)
    entries = np.triu(generator.integers(0, 2, (8, 8)), 1)
    ids = generator.permutation(8)
    frame = pd.DataFrame(entries + entries.T, index=ids, columns=ids)
    if has_labels:
        frame = frame.sort_index().sort_index(axis=1, ascending=False)
    nodes = pd.DataFrame({"id": ids, "x": range(8)})
    text = frame.to_csv(header=has_labels, index=has_labels)
    matrix_frame = frame if has_labels else pd.DataFrame(frame.to_numpy())
    for graph in (
        read_tables(nodes.to_csv(index=False), text),
        erg.SpatialGraph.from_frames(nodes, matrix_frame),
        erg.SpatialGraph.from_sparse(matrix_frame, nodes),
    ):
        assert (graph.weights, graph.edges.tolist()) == (None, np.argwhere(entries).tolist())


def test_pivoted_frame_is_aligned_by_its_labels(get_edge_weights):
    flows = pd.DataFrame({"o": [*"abb"], "d": [*"bac"], "n": [2, 3, 4]})
    matrix, zones = flows.pivot(index="o", columns="d", values="n"), pd.read_csv(io.StringIO(ZONES))
    assert get_edge_weights(erg.SpatialGraph.from_sparse(matrix, zones)) == ZONE_WEIGHTS
    assert get_edge_weights(erg.SpatialGraph.from_frames(zones, matrix)) == ZONE_WEIGHTS


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (",a,b,c\na,0,1,0\nb,0,0,1\nz,1,0,0\n", "row label 'z'.*'drop'"),
        (",a,b,c\na,0,1,0\nb,0,0,1\nb,1,0,0\n", "repeats the row label 'b'"),
        (",a,b,c\na,0,1,0\nb,0,0,-1\nc,1,0,0\n", "row 3: an entry is '-1'.*'drop'"),
        (",a,b,c\na,0,1,0\nb,0,0,x\nc,1,0,0\n", "row 3: an entry is 'x'"),
        ("0 1 0 1 0\n" * 5, "a matrix of 5 columns .* the node table has 3 rows"),
        pytest.param(("0," * 6000 + "0\n") * 2, "6,001 columns; the limit is 5,001", id="wide"),
    ],
)
def test_invalid_matrix(read_tables, matrix, message):
    with pytest.raises(erg.InputError, match=message):
        read_tables(ZONES, matrix)


def test_invalid_matrix_entries_are_dropped(read_tables, get_edge_weights):
    matrix = ",a,b,c,z\na,0,5,-1,1\nb,0,0,4,1\n"
    graph = read_tables(ZONES, matrix, invalid_edges="drop")
    assert get_edge_weights(graph) == ZONE_WEIGHTS
    assert graph.origin["input"]["dropped"] == {"negative weight": 1, "unknown endpoint": 2}


@pytest.mark.parametrize("options", [{}, {"coordinates": "start"}])
def test_chromosomes_do_not_overlap(read_tables, get_edge_weights, options):
    with pytest.warns(erg.ErgWarning, match="2 chromosomes.*--chromosome chr1"):
        graph = read_tables(BINS, PIXELS, **options)
    assert graph.positions[:3, 0].tolist() == [0, 10, 20]
    assert graph.positions[3, 0] > 40
    assert get_edge_weights(graph) == {(0, 1): 9, (1, 4): 2, (3, 4): 7, (4, 5): 6}


@pytest.mark.parametrize("has_header", [True, False])
def test_chromosome_option(read_tables, get_edge_weights, has_header):
    pixels = "".join(line.rpartition("\t")[0] + "\n" for line in PIXELS.splitlines())
    tables = [text if has_header else text.partition("\n")[2] for text in (BINS, pixels)]
    graph = read_tables(*tables, chromosome="chr2")
    assert (graph.ids.tolist(), graph.positions[:, 0].tolist()) == ([3, 4, 5], [0, 10, 20])
    assert get_edge_weights(graph) == {(3, 4): 7, (4, 5): 6}
    assert graph.origin["input"]["dropped"] == {"other chromosome": 2}
    with pytest.raises(erg.InputError, match="no chromosome 'chrX'; it has 'chr1', 'chr2'"):
        read_tables(*tables, chromosome="chrX")


@pytest.mark.parametrize("row", ["Total\t60\t120", "chr2\tfar\t40", "chr2\t1.000\t2.000"])
def test_invalid_bin(read_tables, row):
    with pytest.raises(erg.InputError, match="row 8"):
        read_tables(BINS + row, PIXELS)


def test_balanced_weights_of_masked_bins_are_dropped(get_edge_weights):
    frames = (pd.read_csv(io.StringIO(text), sep="\t") for text in (BINS, PIXELS))
    options = {"chromosome": "chr2", "weight": "balanced", "invalid_edges": "drop"}
    assert get_edge_weights(erg.SpatialGraph.from_frames(*frames, **options)) == {(3, 4): 0.5}


def test_joined_pixel_table(read_files, get_edge_weights):
    rows = ["chrom1 start1 end1 chrom2 start2 end2 count", "A 0 5 A 5 10 3", "A 5 10 B 0 5 1"]
    graph = read_files({"p.tsv": "\n".join(rows).replace(" ", "\t")}, chromosome="A")
    assert (graph.node_count, get_edge_weights(graph)) == (2, {("A:0", "A:5"): 3})
