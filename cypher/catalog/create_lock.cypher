// Ensure that a label has a lock node. Without a constraint, two clients may each create one,
// which is harmless because take_lock locks them all.
WITH /*$label*/ null AS label WHERE label IS NOT NULL
MERGE (:ErgLock {label: label})
