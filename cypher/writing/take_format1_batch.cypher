// Take and delete one batch that format 1 staged. The same transaction applies it.
MATCH (staged:ErgStaged {graph: /*$graph*/ ""})
WITH staged LIMIT 1
WITH staged, staged.labels AS labels
DELETE staged
RETURN labels
