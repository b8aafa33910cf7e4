// The communities within a distance of a point.
// On the sphere, the point is [latitude, longitude] and distances are in kilometres.
WITH /*$point*/ [10, 10] AS centre
MATCH (n:`demo`)
WHERE n.`community` <> -1 /*and n*/
/*place n*/
WITH n, /*distance n centre:*/ point.distance(n.location, point({x: centre[0], y: centre[1]})) /*end*/ AS distance
WHERE distance <= /*$distance*/ 5
RETURN n.`community` AS community, count(n) AS size, min(distance) AS nearest
ORDER BY size DESC, community
