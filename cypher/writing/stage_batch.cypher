// Stage a batch: its previous values are here, and its new ones in the chunk with the same index.
WITH /*$record*/ {} AS record WHERE record.run IS NOT NULL
CREATE (staged:ErgStaged {applied: false, previous: /*$previous*/ null})
SET staged += record
