# Neo4j with its Browser, and the erg command beside it. See docs/server.md.
name: erg-graphdb

services:
  neo4j:
    # A volume that an earlier release wrote is upgraded at the first start, irreversibly.
    image: neo4j:${ERG_NEO4J_VERSION:-2026.08.1}-community
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of 8 characters or more, without a slash}
      # One transaction holds about 250,000 nodes' labels for each GiB of heap.
      NEO4J_server_memory_heap_max__size: ${ERG_HEAP:-2g}
      NEO4J_server_memory_pagecache_size: ${ERG_PAGE_CACHE:-1g}
      NEO4J_db_tx__log_preallocate: "false"
      NEO4J_db_tx__log_rotation_retention__policy: keep_none
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_server_bolt_telemetry_enabled: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
      # Releases before 2026.05 do not know the fleet settings.
      NEO4J_server_config_strict__validation_enabled: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - data:/data
    healthcheck:
      # cypher-shell reads the password from its environment, so it is on no command line.
      test:
        - CMD-SHELL
        - NEO4J_USERNAME=neo4j NEO4J_PASSWORD="$${NEO4J_AUTH#*/}" cypher-shell 'RETURN 1'
      interval: 30s
      timeout: 20s
      start_period: 2m
    stop_grace_period: 1m

  erg:
    # Not started by `up`: use `docker compose run --rm erg ...`.
    profiles: [command]
    build:
      context: ..
      dockerfile: docker/Dockerfile
    user: ${ERG_USER:-1000:1000}
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_USERNAME: neo4j
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:-}
    volumes:
      - ${ERG_FILES:-..}:/work
      - cache:/cache
    depends_on:
      neo4j:
        condition: service_healthy

volumes:
  data:
  cache:
