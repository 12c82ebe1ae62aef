# `docker compose up` needs no settings. It reads .env, .env.local and okayed.toml if they are here.
# See docs/deploy.md.
name: okayed

x-settings: &settings
  OKAYED_CONFIG_DIR: /config
  OKAYED_CONFIG: "" # A path in .env is the host's.
  OKAYED_DATA_DIR: /data
  OKAYED_TEMPORAL_PORT: "7233"
  OKAYED_PLAYGROUND_PORT: ${OKAYED_PLAYGROUND_PORT:-3100}
  METRICS_PORT: "9464"
  HTTP_HOST: 0.0.0.0
  HTTP_PORT: "3000"
  SLACK_HTTP_HOST: 0.0.0.0
  SLACK_HTTP_PORT: "3001"
  # Safe only because every port below is published on 127.0.0.1. Set API_TOKEN before you change that.
  HTTP_ALLOW_OPEN_BIND: "true"

# The folder, since mounting an okayed.toml that does not exist would create a folder of that name.
x-config: &config .:/config:ro

x-okayed: &okayed
  image: okayed
  pull_policy: never
  env_file:
    - compose.env
    - { path: .env, required: false }
    - { path: .env.local, required: false }
  environment: *settings
  # How a container reaches this machine, such as for Ollama. Docker Desktop has the name already.
  extra_hosts: ["host.docker.internal:host-gateway"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-part: &part
  <<: *okayed
  restart: unless-stopped
  # This also stops Temporal last, so that a draining write can record its outcome.
  depends_on:
    temporal: { condition: service_healthy }

services:
  temporal:
    <<: *okayed
    build: . # For every service, since they all depend on this one.
    command: [temporal, --host, 0.0.0.0]
    restart: unless-stopped
    volumes: [*config, "temporal:/data"]
    ports:
      - 127.0.0.1:${OKAYED_TEMPORAL_PORT:-7233}:7233
      - 127.0.0.1:8233:8233

  worker:
    <<: *part
    command: [worker]
    volumes: [*config]
    # Longer than any write's `timeout`. With no write running, a worker stops at once.
    stop_grace_period: &drain 25h

  # With no Slack tokens this serves the playground, with a worker of its own.
  bot:
    <<: *part
    command: [bot]
    volumes: [*config, "playground:/data"]
    stop_grace_period: *drain
    ports:
      - 127.0.0.1:${OKAYED_PLAYGROUND_PORT:-3100}:${OKAYED_PLAYGROUND_PORT:-3100}
      - 127.0.0.1:${SLACK_HTTP_PORT:-3001}:3001

  api:
    <<: *part
    command: [api]
    volumes: [*config]
    stop_grace_period: 15s
    ports:
      - 127.0.0.1:${HTTP_PORT:-3000}:3000

  # `docker compose run --rm client` starts a run; `... client approve ID` is any other command.
  client:
    <<: *part
    profiles: [client]
    command: [start, Draft a checklist for a safe deploy]
    volumes: [*config]
    restart: "no"
    healthcheck: { disable: true }

volumes:
  temporal:
  playground:
