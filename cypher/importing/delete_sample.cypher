// Delete one imported node and one relationship, to test the privilege. The caller rolls back.
CALL () {
  MATCH (:`ErgImport1_demo`)-[r]->() WITH r LIMIT /*$limit*/ 0
  DELETE r
}
MATCH (n:`ErgImport1_demo`) WITH n LIMIT /*$limit*/ 0
DETACH DELETE n
