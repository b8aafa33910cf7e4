// Rename the graph of the runs that still own values, so that they outlive their attachment.
MATCH (run:ErgRun {graph: /*$graph*/ ""}) WHERE size(run.holds) > 0
SET run.graph = /*$name*/ ""
