# The whole system on one host. Run write-secrets.sh once, then:
#   docker compose --profile demo up --build
name: visitprofiles

x-image: &image
  build: ..
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *image
  depends_on:
    topic: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  environment:
    VISITPROFILES_KAFKA: kafka:19092
    VISITPROFILES_REDIS: redis://redis:6379
    VISITPROFILES_REDIS_PASSWORD: ${REDIS_PASSWORD:?run write-secrets.sh}
    VISITPROFILES_VISITOR_KEY: ${VISITOR_KEY:?run write-secrets.sh}
    VISITPROFILES_API_TOKEN: ${API_TOKEN:?run write-secrets.sh}
  stop_grace_period: 15s

services:
  ingest:
    <<: *role
    command: [run, --role, ingest]

  model:
    <<: *role
    command: [run, --role, model]

  serve:
    <<: *role
    command: [run, --role, serve]
    ports: ["127.0.0.1:8080:8080"]

  # A day of made-up history, and then live traffic with a crowd in every hour.
  traffic:
    <<: *image
    profiles: [demo]
    depends_on:
      topic: {condition: service_completed_successfully}
    environment:
      VISITPROFILES_KAFKA: kafka:19092
    healthcheck: {disable: true}
    working_dir: /tmp
    entrypoint: [sh, -ec]
    command:
      - |
        if [ ! -e day.log ]; then
          visitprofiles simulate day.log --crowd 0
          visitprofiles feed day.log
        fi
        while true; do
          visitprofiles simulate hour.log --hours 1 --crowd 0.4 --seed "$$(date +%s)" --overwrite
          visitprofiles feed hour.log --shift-to-now --speed 1
        done

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"] # For a shipper on this host.
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_ROLL_HOURS: 24 # Retention deletes whole segments only.
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 60s

  topic:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: {condition: service_healthy}
    command: >
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic access-logs --partitions 6

  redis:
    image: redis:7.4.2
    restart: unless-stopped
    volumes: ["redis:/data"]
    command: >
      redis-server --maxmemory 1gb --maxmemory-policy noeviction
      --requirepass ${REDIS_PASSWORD:?run write-secrets.sh}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run write-secrets.sh}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/visitprofiles.json:/etc/grafana/visitprofiles.json:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run write-secrets.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/visitprofiles.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"

volumes:
  kafka:
  redis:
  prometheus:
