# Kafka, workers that share one model, a feed of the demo posts, and the dashboard.
#
#   docker compose up --scale worker=3
#   docker compose exec dashboard cat /state/token    # the password for http://localhost:8080, any user name
#
# Set PERCEPTIDE_HTTP_TOKEN to choose that password. Ports are published on the host's loopback only.

x-perceptide: &perceptide
  build: .
  init: true
  cap_drop: [ALL]
  depends_on:
    topic:
      condition: service_completed_successfully

# The image declares /state as a volume, so each replica has one of its own. A replica that starts with an
# empty one gets the model from the lessons topic.
x-worker: &worker
  <<: *perceptide
  restart: on-failure
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8080/healthz')"]
    start_period: 1m

x-settings: &settings
  PERCEPTIDE_BROKERS: kafka:19092
  PERCEPTIDE_INPUT: posts
  PERCEPTIDE_OUTPUT: predictions

services:
  kafka:
    image: &kafka apache/kafka:4.2.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      start_period: 1m

  # Six partitions give work to as many as six workers, the dashboard's included.
  topic:
    image: *kafka
    command: >
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic posts --partitions 6
    depends_on:
      kafka:
        condition: service_healthy

  worker:
    <<: *worker
    environment: *settings

  # One more worker, which shows its share of the stream. It stands apart so that its port stays the same
  # however many others there are.
  dashboard:
    <<: *worker
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      PERCEPTIDE_HTTP_TOKEN: ${PERCEPTIDE_HTTP_TOKEN:-}
    entrypoint: [sh, -ec]
    command:
      - |
        token="$$PERCEPTIDE_STATE/token"
        umask 077
        [ -z "$$PERCEPTIDE_HTTP_TOKEN" ] || echo "$$PERCEPTIDE_HTTP_TOKEN" > "$$token"
        [ -s "$$token" ] || python -c 'import secrets; print(secrets.token_urlsafe())' > "$$token"
        echo "Open http://localhost:8080. For its password: docker compose exec dashboard cat $$token"
        export PERCEPTIDE_HTTP_TOKEN="$$(cat "$$token")"
        exec perceptide run

  feed:
    <<: *perceptide
    environment: *settings
    volumes: ["./worker/perceptide/demo/posts.jsonl:/posts.jsonl:ro"]
    command: feed /posts.jsonl --topic posts --rate 10

volumes:
  kafka:
