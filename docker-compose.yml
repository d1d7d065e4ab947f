# deploy/new-secrets && docker compose up -d --build        See docs/deployment.md.
name: rotorwatch

x-container: &container
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # this driver rotates logs

x-rotorwatch: &rotorwatch
  <<: *container
  image: rotorwatch:0.1.0
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]

x-settings: &settings
  ROTORWATCH_HOST: 0.0.0.0
  ROTORWATCH_PORT: 8700
  ROTORWATCH_FLEET: /etc/rotorwatch/fleet.yaml
  ROTORWATCH_KAFKA: ${ROTORWATCH_KAFKA:-kafka:9092}
  ROTORWATCH_REDIS: ${ROTORWATCH_REDIS:-redis://redis:6379}
  ROTORWATCH_REDIS_PASSWORD: &redis-password ${ROTORWATCH_REDIS_PASSWORD:?run deploy/new-secrets}
  # A name with no value is forwarded from .env or the shell, if it is set there.
  ROTORWATCH_LEARN:
  ROTORWATCH_SILENCE:
  ROTORWATCH_MAX_SENSORS:
  ROTORWATCH_PREFIX:
  ROTORWATCH_PARTITIONS:
  ROTORWATCH_REPLICAS:
  ROTORWATCH_RETENTION_HOURS:
  ROTORWATCH_RETENTION_MB:
  ROTORWATCH_KAFKA_TLS:
  ROTORWATCH_KAFKA_CA:
  ROTORWATCH_KAFKA_USERNAME:
  ROTORWATCH_KAFKA_PASSWORD:
  ROTORWATCH_KAFKA_MECHANISM:
  ROTORWATCH_REDIS_CA:

x-service: &service
  <<: *rotorwatch
  environment: *settings
  # Mount the directory: a bind-mounted file keeps its old inode when an editor replaces it.
  volumes: [&config "${ROTORWATCH_CONFIG:-./deploy/config}:/etc/rotorwatch:ro"]
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/readyz' % os.environ['ROTORWATCH_PORT'])"]
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  ingest:
    <<: *service
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [service, ingest]
    hostname: ingest # determines the MQTT session's client id, which must outlive the container
    ports: ["${ROTORWATCH_BIND:-127.0.0.1}:8701:8700"]
    environment:
      <<: *settings
      ROTORWATCH_INGEST_TOKEN: &ingest-token ${ROTORWATCH_INGEST_TOKEN:?run deploy/new-secrets}
      ROTORWATCH_MQTT:
      ROTORWATCH_MQTT_TOPIC:
      ROTORWATCH_MQTT_USERNAME:
      ROTORWATCH_MQTT_PASSWORD:
      ROTORWATCH_MQTT_CA:
      ROTORWATCH_MQTT_CLIENT_ID:
  features: {<<: *service, command: [service, features]}
  encoder: {<<: *service, command: [service, encoder]}
  shift: {<<: *service, command: [service, shift]}
  voting: {<<: *service, command: [service, voting]}
  console:
    <<: *service
    command: [service, console]
    ports: ["${ROTORWATCH_BIND:-127.0.0.1}:8700:8700"]
    environment:
      <<: *settings
      ROTORWATCH_USERS: ${ROTORWATCH_USERS:?run deploy/new-secrets}
      ROTORWATCH_METRICS_TOKEN: ${ROTORWATCH_METRICS_TOKEN:?run deploy/new-secrets}
      ROTORWATCH_CONSOLE_URL: ${ROTORWATCH_CONSOLE_URL:-http://localhost:8700}

  demo:
    <<: *rotorwatch
    profiles: [demo]
    command: [demo, --to, "http://ingest:8700"]
    environment: {ROTORWATCH_INGEST_TOKEN: *ingest-token}
    depends_on:
      ingest: {condition: service_healthy}

  kafka:
    <<: *container
    image: apache/kafka:4.1.1
    env_file: deploy/kafka.env
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 60s
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"], interval: 5s, start_period: 120s}

  redis:
    <<: *container
    image: redis:8.2.6
    user: redis
    read_only: true
    command: [redis-server, /etc/redis/redis.conf, --requirepass, *redis-password]
    environment: {REDISCLI_AUTH: *redis-password}
    volumes: ["redis:/data", "./deploy/redis.conf:/etc/redis/redis.conf:ro"]
    healthcheck: {test: [CMD-SHELL, redis-cli ping | grep -q PONG], interval: 5s, start_period: 120s}

  prometheus:
    <<: *container
    image: prom/prometheus:v3.5.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=15GB
    ports: ["127.0.0.1:8709:9090"] # unauthenticated, so always on loopback
    volumes: ["prometheus:/prometheus", "./deploy/prometheus:/etc/prometheus:ro"]
    secrets: [{source: metrics_token, uid: "65534"}]
    healthcheck: {test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"], interval: 10s, start_period: 120s}

  # Writes Alertmanager's configuration, and exits.
  routing:
    <<: *rotorwatch
    restart: "no"
    command: [routing, /routing]
    environment:
      ROTORWATCH_NOTIFY:
    volumes: [*config, "routing:/routing"]

  alertmanager:
    <<: *container
    image: prom/alertmanager:v0.28.1
    read_only: true
    command:
      - --config.file=/routing/alertmanager.yml
      - --storage.path=/alertmanager
      - --data.retention=8760h
      - --cluster.listen-address=
      - --web.external-url=http://localhost:8710
    ports: ["127.0.0.1:8710:9093"] # unauthenticated, so always on loopback
    volumes: ["alertmanager:/alertmanager", "routing:/routing:ro"]
    depends_on:
      routing: {condition: service_completed_successfully, restart: true}
    healthcheck: {test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9093/-/ready"], interval: 10s}

  grafana:
    <<: *container
    image: grafana/grafana:11.6.14
    env_file: deploy/grafana/grafana.env
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/new-secrets}
    ports: ["${ROTORWATCH_BIND:-127.0.0.1}:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/datasource.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/provider.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck: {test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"], interval: 10s, start_period: 60s}

secrets:
  metrics_token: {environment: ROTORWATCH_METRICS_TOKEN}

volumes: {kafka: {}, redis: {}, prometheus: {}, alertmanager: {}, routing: {}, grafana: {}}
