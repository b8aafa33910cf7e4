// All staged batches of a write.
MATCH (staged:ErgStaged {run: /*$run*/ ""})
MATCH (chunk:ErgChunk {owner: staged.run, name: "values", index: staged.index})
RETURN chunk.data AS data, staged.previous AS previous
