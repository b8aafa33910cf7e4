"""Time and memory to turn a trip log into a graph, against DuckDB reading and grouping it.

    python benchmarks/trip_log.py --rows 10000000

Each measurement is a new process, whose imports are not timed. DuckDB groups by the two station
ids only; `erg.read` also validates the rows and, without a station table, locates the stations.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

BATCH_ROW_COUNT = 500_000
READERS = ("duckdb", "trips", "stations and trips")
GROUP_QUERY = """
    SELECT start_station_id, end_station_id, count(*) AS trips FROM read_csv(?) GROUP BY ALL
"""


def write_trip_log(directory, row_count, station_count):
    """Write `stations.csv` and `trips.csv`, with the columns of a bike-share export."""
    generator = np.random.default_rng(0)
    ids = pa.array([f"S{index:05}" for index in range(station_count)])
    latitudes, longitudes = (
        pa.array((origin + 0.3 * generator.random(station_count)).round(6)).cast(pa.string())
        for origin in (40.6, -74.1)
    )
    options = pa.csv.WriteOptions(quoting_style="none")
    stations = pa.table({"id": ids, "lat": latitudes, "lng": longitudes})
    pa.csv.write_csv(stations, directory / "stations.csv", options)
    with (directory / "trips.csv").open("wb") as file:
        for start in range(0, row_count, BATCH_ROW_COUNT):
            size = min(BATCH_ROW_COUNT, row_count - start)
            sources = generator.integers(0, station_count, size)
            targets = (sources + generator.geometric(0.02, size) - 1) % station_count
            ride_ids = start + np.arange(size)
            columns = {
                "ride_id": ride_ids,
                "started_at": np.datetime64("2024-01-01", "s") + 3 * ride_ids,
            }
            for side, indices in (("start", sources), ("end", targets)):
                columns[f"{side}_station_id"] = ids.take(indices)
                columns[f"{side}_lat"] = latitudes.take(indices)
                columns[f"{side}_lng"] = longitudes.take(indices)
            options.include_header = start == 0
            pa.csv.write_csv(pa.table(columns), file, options)


def measure_reader(reader, directory):
    """Run one reader, and return its seconds, CPU seconds, peak MiB and trips between stations."""
    trips = directory / "trips.csv"
    if reader == "duckdb":
        import duckdb

        def count_trips():
            table = duckdb.sql(GROUP_QUERY, params=[str(trips)]).to_arrow_table().to_pandas()
            return table["trips"][table["start_station_id"] != table["end_station_id"]].sum()

    else:
        from erg_graphdb.formats.reading import read

        def count_trips():
            files = [trips] if reader == "trips" else [directory / "stations.csv", trips]
            return read(*files).weights.sum()

    import pandas  # noqa: F401  (DuckDB would import it while timed)

    start, cpu_start = time.perf_counter(), time.process_time()
    trip_count = int(count_trips())
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes *= 1 if sys.platform == "darwin" else 1024
    return seconds, cpu_seconds, peak_bytes / 2**20, trip_count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--stations", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        print(json.dumps(measure_reader(arguments.worker[0], Path(arguments.worker[1]))))
        return
    with TemporaryDirectory(prefix="erg-trips-") as directory:
        write_trip_log(Path(directory), arguments.rows, arguments.stations)
        size = Path(directory, "trips.csv").stat().st_size / 2**20
        print(
            f"{arguments.rows:,} trips between {arguments.stations:,} stations, {size:,.0f} MiB\n"
        )
        print("| Reader | Seconds | Ratio | CPU seconds | CPU ratio | Peak MiB |")
        print("|---|---|---|---|---|---|")
        baseline = None
        for reader in READERS:
            command = [sys.executable, __file__, "--worker", reader, directory]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(arguments.repeats)]
            seconds, cpu_seconds, peak, trip_count = np.median(runs, axis=0)
            baseline = baseline or (seconds, cpu_seconds, trip_count)
            assert trip_count == baseline[2], f"{reader} counted {trip_count} trips"
            print(
                f"| {reader} | {seconds:.2f} | {seconds / baseline[0]:.2f} | {cpu_seconds:.2f} "
                f"| {cpu_seconds / baseline[1]:.2f} | {peak:,.0f} |"
            )


if __name__ == "__main__":
    main()
