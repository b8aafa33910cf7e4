// Take the first batch that is not applied, or the last that is, and toggle its flag. The same
// transaction applies or reverts it, so that happens exactly once.
MATCH (staged:ErgStaged {run: /*$run*/ "", applied: /*$applied*/ false})
WITH staged ORDER BY CASE WHEN /*$applied*/ false THEN -staged.index ELSE staged.index END LIMIT 1
MATCH (chunk:ErgChunk {owner: staged.run, name: "values", index: staged.index})
SET staged.applied = NOT /*$applied*/ false
RETURN staged.index AS index, CASE WHEN /*$read*/ true THEN chunk.data END AS data,
       CASE WHEN /*$read*/ true THEN staged.previous END AS previous
