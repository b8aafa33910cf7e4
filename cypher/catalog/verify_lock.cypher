// One row for each label whose token is still the caller's. The SET locks the token's node, so
// that it cannot change between this check and the commit.
MATCH (holder:ErgLockToken) WHERE holder.label IN /*$labels*/ []
FOREACH (_ IN CASE WHEN /*$wait*/ true THEN [1] ELSE [] END | SET holder.verified = true)
WITH holder WHERE holder.token = /*$token*/ ""
RETURN holder.label AS label
