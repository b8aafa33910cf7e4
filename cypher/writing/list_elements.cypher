// The internal ids of the nodes or relationships that have any of some properties.
MATCH /*element:*/ (n:`demo`) /*end*/
WHERE (/*condition:*/ n.community IS NOT NULL /*end*/) /*and n*/
RETURN collect(id(n)) AS ids
