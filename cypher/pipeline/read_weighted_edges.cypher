// As read_edges, with parallel relationships aggregated on the server, so that fifty calls are sent
// as one number. `skipped` lists the pairs with missing, negative or zero weights, and those counts.
UNWIND /*$nodes*/ [0, 1, 2] AS source
MATCH (a)-[r:`LINK`]->(b) WHERE id(a) = source /*and r*/
WITH source, id(b) AS target, /*weight:*/ 1.0 /*end*/ AS weight
WITH source, target, count(*) AS row_count /*aggregates:*/,
     sum(CASE WHEN 0 < weight < Inf THEN weight END) AS total,
     count(CASE WHEN 0 < weight < Inf THEN 1 END) AS positive_count,
     count(CASE WHEN weight < 0 THEN 1 END) AS negative_count,
     count(CASE WHEN weight = 0 THEN 1 END) AS zero_count /*end*/
RETURN collect(source) AS sources, collect(target) AS targets, collect(row_count) AS counts
       /*totals:*/, collect(total) AS weights,
       collect(CASE WHEN positive_count < row_count THEN [
         source, target,
         row_count - positive_count - negative_count - zero_count, negative_count, zero_count
       ] END) AS skipped /*end*/
