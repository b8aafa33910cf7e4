// Store the new holder's fencing token. This waits for any commit of the previous holder.
UNWIND /*$labels*/ [] AS label
MERGE (holder:ErgLockToken {label: label})
SET holder.token = /*$token*/ ""
