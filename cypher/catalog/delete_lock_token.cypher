// Delete the caller's fencing token, unless another client has replaced it.
MATCH (holder:ErgLockToken) WHERE holder.label IN /*$labels*/ []
SET holder.verified = true
WITH holder WHERE holder.token = /*$token*/ ""
DELETE holder
