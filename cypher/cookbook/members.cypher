// The members of one community, by descending confidence.
MATCH (n:`demo`)
WHERE n.`community` = /*$community*/ 0 /*and n*/
RETURN n.`id` AS id, n.`confidence` AS confidence, n.`region` AS region
ORDER BY confidence DESC, id
