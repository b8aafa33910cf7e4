// The keys and some properties of a page of nodes or relationships, as parallel lists. A list
// comprehension keeps nulls, which collect would drop.
UNWIND /*$ids*/ [0, 1, 2] AS internal_id
MATCH /*element:*/ (n:`demo`) /*end*/ WHERE id(n) = internal_id
WITH collect(n) AS elements
RETURN [n IN elements | id(n)] AS ids,
       [key IN [n IN elements | /*key:*/ n.`id` /*end*/]
         | CASE WHEN key IS :: INTEGER | FLOAT | STRING THEN key END] AS keys,
       [/*columns:*/ [n IN elements | n.community] /*end*/] AS columns
