# A whole federation on one machine, one container a party:
#
#   docker compose -f deploy/compose.yaml up --build
#
# It trains on the demo data, or on the federation.toml in the folder that COLONNADE_FILES names.
# COLONNADE_EXTRAS names the extras that those need, such as torch,signals.
# `up --build consoles` brings up a standing federation instead. With COLONNADE_ASK=1 its sites must approve.
# With COMPOSE_PROFILES=cluster and the extra `cluster`, the first client computes on two Dask workers.
name: colonnade

x-party: &party
  image: colonnade
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    setup: { condition: service_completed_successfully }

x-health: &health
  test: [CMD, python, /opt/colonnade/deploy/health.py, federation.toml, helper]
  interval: 10s
  timeout: 20s
  start_period: 60s

# A client is healthy while its keys get it through to the helper.
x-client: &client
  <<: *party
  command: [client, federation.toml, --out, /site/out, --console, "0.0.0.0:8401", --plain-console]
  restart: on-failure
  healthcheck: *health

x-dask-keys: &dask-keys
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /site/dask/authority.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /site/dask/member.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /site/dask/member.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /site/dask/member.pem

# These are in the first client's own network, and have neither its table's file nor its key.
x-dask: &dask
  <<: *party
  profiles: [cluster]
  entrypoint: [dask]
  environment: *dask-keys
  volumes: ["cluster:/site:ro"]
  networks: [site-1]

services:
  # Gives each party its own tables, key and settings, and exits. Real sites use `colonnade keys` instead.
  setup:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: { EXTRAS: "${COLONNADE_EXTRAS:-}" }
    image: colonnade
    entrypoint: [python, /opt/colonnade/deploy/fill_volumes.py]
    user: root
    network_mode: none
    environment:
      COLONNADE_FILES: ${COLONNADE_FILES:-}
      COLONNADE_ASK: ${COLONNADE_ASK:-}
      COMPOSE_PROFILES: ${COMPOSE_PROFILES:-}
    volumes:
      - ${COLONNADE_FILES:-.}:/files:ro
      - server:/sites/server
      - helper:/sites/helper
      - client-1:/sites/client-1
      - client-2:/sites/client-2
      - cluster:/sites/cluster

  helper:
    <<: *party
    command: [helper, federation.toml]
    restart: on-failure
    healthcheck: *health
    volumes: ["helper:/site:ro"]

  client-1:
    <<: *client
    volumes: ["client-1:/site"]
    environment: *dask-keys
    networks: [default, site-1]

  scheduler:
    <<: *dask
    command: [scheduler, --protocol, tls, --no-dashboard]

  worker:
    <<: *dask
    command: [worker, "tls://scheduler:8786", --no-dashboard]
    deploy: { replicas: 2 }

  client-2:
    <<: *client
    volumes: ["client-2:/site"]

  # Runs one job into a new folder of the volume `results`, and exits. Arguments go to `colonnade server`.
  server:
    <<: *party
    entrypoint: [sh, -c, 'exec colonnade server federation.toml --out "/results/$$(date -u +%Y%m%dT%H%M%SZ)" "$$@"', --]
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/colonnade/deploy/health.py, federation.toml, server]
    # Each job is a new container, with an empty /tmp.
    environment: { NUMBA_CACHE_DIR: /site/cache }
    volumes: ["server:/site", "results:/results"]

  # Takes jobs, and has the server's console. It scores with /results/current, which starts as the newest job of `server`.
  serve:
    <<: *party
    profiles: [serve]
    entrypoint:
      - sh
      - -c
      - |
        newest=$$(ls /results/*/summary.json 2>/dev/null | tail -n 1)
        [ -e /results/current ] || [ -z "$$newest" ] || ln -s "$$(dirname "$$newest")" /results/current
        if [ -e /results/current ]; then set -- --model /results/current "$$@"; else set --; fi
        exec colonnade serve federation.toml --runs /results/queue --listen 0.0.0.0:8400 --insecure "$$@"
      - --
    command: [--fallback]
    restart: on-failure
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8400/healthz')"]
    environment: { NUMBA_CACHE_DIR: /site/cache }
    volumes: ["server:/site", "results:/results"]
    # Its HTTP is plain, so only this machine may call. The parties' links keep their TLS.
    ports: ["127.0.0.1:${COLONNADE_PORT:-8400}:8400"]
    networks:
      default: { aliases: [server] }
      callers:

  # Leads from this machine to the clients' consoles, and starts all that a standing federation needs.
  consoles:
    <<: *party
    profiles: [serve]
    entrypoint: [python, /opt/colonnade/deploy/forward.py, "8401=client-1:8401", "8402=client-2:8401"]
    depends_on: [serve, helper, client-1, client-2]
    ports: ["127.0.0.1:${COLONNADE_PORT_1:-8401}:8401", "127.0.0.1:${COLONNADE_PORT_2:-8402}:8402"]
    networks: [default, callers]

networks:
  default:
    internal: true
  site-1:
    internal: true
  callers:

volumes:
  cluster:
  results:
  server:
  helper:
  client-1:
  client-2:
