// How the communities of two runs, written to different properties, overlap.
// Change the two names in backticks to those properties.
MATCH (n:`demo`) WHERE true /*and n*/
WITH nullIf(n.`first`, -1) AS first, nullIf(n.`second`, -1) AS second
WHERE first IS NOT NULL OR second IS NOT NULL
RETURN first, second, count(*) AS nodes
ORDER BY nodes DESC, first, second
