# A whole federation on one machine, one container a party:
#
#   docker compose -f deploy/compose.yaml up --build
#
# It trains on the demo data, or on the federation.toml in the folder that COLONNADE_FILES names.
# COLONNADE_EXTRAS names the extras that those need, such as torch,signals.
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

# A client has no port to ask. It is healthy while its keys get it through to the helper.
x-client: &client
  <<: *party
  command: [client, federation.toml, --out, /site/out]
  restart: on-failure
  healthcheck: *health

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
    volumes:
      - ${COLONNADE_FILES:-.}:/files:ro
      - server:/sites/server
      - helper:/sites/helper
      - client-1:/sites/client-1
      - client-2:/sites/client-2

  helper:
    <<: *party
    command: [helper, federation.toml]
    restart: on-failure
    healthcheck: *health
    volumes: ["helper:/site:ro"]

  client-1:
    <<: *client
    volumes: ["client-1:/site"]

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

  # Scores with /results/current, which starts as the newest job: docker compose -f deploy/compose.yaml up serve
  serve:
    <<: *party
    profiles: [serve]
    entrypoint:
      - sh
      - -c
      - |
        [ -e /results/current ] || ln -s "$$(dirname "$$(ls /results/*/summary.json | tail -n 1)")" /results/current
        exec colonnade serve federation.toml --model /results/current --listen 0.0.0.0:8400 --insecure "$$@"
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

networks:
  default:
    internal: true
  callers:

volumes:
  results:
  server:
  helper:
  client-1:
  client-2:
