// A run's cells, as parallel lists.
MATCH (cells:ErgCells {run: /*$run*/ ""})
RETURN properties(cells) AS cells
