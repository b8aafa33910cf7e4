// Store a run's cells as parallel lists on one node. A node per cell would cost the write-back's
// transaction as much as labelling that many nodes. cookbook/cells turns the lists into rows.
WITH /*$cells*/ {} AS lists WHERE lists.run IS NOT NULL
CREATE (cells:ErgCells)
SET cells = lists
