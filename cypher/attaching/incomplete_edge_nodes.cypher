// The edge nodes that pass the filters, and lack a source or a target with the graph's label.
MATCH (r:`Trip`)
WHERE NOT (EXISTS { (r)-[:`FROM`]-(:`demo`) } AND EXISTS { (r)-[:`TO`]-(:`demo`) }) /*and r*/
RETURN count(r) AS count, min(elementId(r)) AS example
