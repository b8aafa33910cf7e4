// Take a label's lock, in a transaction that stays open during the change. Deleting a node locks
// it, and others see it until the commit; after a rollback it signals unfinished work. The SET
// waits for the previous holder, and no row is returned if that one deleted the node.
MATCH (lock:ErgLock {label: /*$label*/ ""})
SET lock.taken = true
WITH lock WHERE lock.label IS NOT NULL
DELETE lock
RETURN true AS taken
