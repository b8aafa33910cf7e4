// The status of each cell of the latest run that wrote cells, with its reason; bad cells first.
// Set good to true or false to select those. A node's cell property is the cell's number.
MATCH (run:ErgRun {graph: /*graph:*/ "demo" /*end*/}), (cells:ErgCells {run: run.run})
WITH cells ORDER BY run.number DESC LIMIT 1
// Each list is fetched once, not once per row.
WITH cells.cell AS cell, cells.size AS size, cells.good AS good, cells.reason AS reason,
     cells.region AS region
UNWIND range(0, size(cell) - 1) AS i
WITH cell[i] AS cell, size[i] AS size, good[i] AS good, reason[i] AS reason,
     nullIf(region[i], -1) AS region
WHERE good = coalesce(/*$good*/ null, good)
RETURN cell, size, good, reason, region
ORDER BY good, cell
