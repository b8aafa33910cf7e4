// The members of communities with the lowest confidence.
MATCH (n:`demo`)
WHERE n.`confidence` IS NOT NULL AND coalesce(n.`community` <> -1, true) /*and n*/
RETURN n.`id` AS id, n.`community` AS community, n.`confidence` AS confidence,
       n.`region` AS region
ORDER BY confidence, id
LIMIT /*$limit*/ 20
