// The number of elements in a write's staged batches that are applied, or are not.
MATCH (staged:ErgStaged {run: /*$run*/ "", applied: /*$applied*/ false})
RETURN sum(staged.size) AS size
