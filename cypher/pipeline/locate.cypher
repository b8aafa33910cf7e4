// Find nodes by key. IN seeks an index if there is one, and otherwise scans the label once, where
// UNWIND and MATCH would scan it for each key.
MATCH (n:`demo`) WHERE n.`id` IN /*$keys*/ [0, 1, 2] /*and n*/
RETURN collect(id(n)) AS nodes, collect(n.`id`) AS keys
