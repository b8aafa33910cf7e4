// Created after the import: populating an index is faster than updating it node by node.
CREATE CONSTRAINT `erg_demo_key` IF NOT EXISTS FOR (n:`demo`) REQUIRE n.id IS UNIQUE
