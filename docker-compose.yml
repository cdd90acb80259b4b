# Copy .env.example to .env and fill in its three secrets. docs/operations.md explains the rest.
#
#   docker compose up -d --build                      PostgreSQL, the migrations and the API
#   docker compose --profile ascend up -d --build     and a worker on one NPU (for a 950: ascend-950)
#   docker compose --profile offline up -d --build    and a worker that estimates, for trying it out

x-database: &database
  TILETUNE_DATABASE_URL: postgresql://tiletune@${POSTGRES_HOST:-postgres:5432}/tiletune
  # Apart from the URL, so that the password needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
  TILETUNE_LOG_LEVEL: ${TILETUNE_LOG_LEVEL:-}

x-service-image: &service-image
  build:
    context: .
    dockerfile: docker/service.Dockerfile
    target: service

x-after-migrations: &after-migrations
  depends_on:
    migrate:
      condition: service_completed_successfully
  restart: unless-stopped
  init: true
  logging:
    driver: local

x-worker: &worker
  <<: *after-migrations
  environment:
    <<: *database
    TILETUNE_NIGHTLY_CRON: ${TILETUNE_NIGHTLY_CRON:-}
    TILETUNE_NIGHTLY_SUITES: ${TILETUNE_NIGHTLY_SUITES:-}
    TILETUNE_NIGHTLY_BUDGET_SECONDS: ${TILETUNE_NIGHTLY_BUDGET_SECONDS:-}
    TILETUNE_NIGHTLY_STEP_SECONDS: ${TILETUNE_NIGHTLY_STEP_SECONDS:-}
    TILETUNE_NIGHTLY_TRIALS: ${TILETUNE_NIGHTLY_TRIALS:-}
    TILETUNE_NIGHTLY_WEBHOOK: ${TILETUNE_NIGHTLY_WEBHOOK:-}
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, tiletune, worker-health]
    interval: 30s
    timeout: 20s
    start_period: 5m

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tiletune
      POSTGRES_DB: tiletune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    ports:
      - ${POSTGRES_LISTEN:-127.0.0.1:5432}:5432
    volumes:
      - database:/var/lib/postgresql/data
    shm_size: 256m
    restart: unless-stopped
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tiletune]
      interval: 5s
      timeout: 5s
      retries: 12

  migrate:
    <<: *service-image
    command: [tiletune, migrate]
    environment: *database
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: [*service-image, *after-migrations]
    command: [tiletune, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *database
      TILETUNE_ADMIN_TOKEN: ${TILETUNE_ADMIN_TOKEN:?set TILETUNE_ADMIN_TOKEN in .env}
      TILETUNE_CLIENT_TOKEN: ${TILETUNE_CLIENT_TOKEN:?set TILETUNE_CLIENT_TOKEN in .env}
    ports:
      - ${API_LISTEN:-127.0.0.1:8000}:8000
    stop_grace_period: 15s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:8000"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 1m

  worker: &npu-worker
    <<: *worker
    profiles: [ascend]
    build:
      context: .
      dockerfile: docker/ascend.Dockerfile
      args:
        # Only the NPU workers need the image, so it is the build that fails without one.
        CANN_IMAGE: ${CANN_IMAGE:-}
        ASCEND_PACKAGES: ${ASCEND_PACKAGES:-}
    # The container sees one device, so that is its device 0.
    command: [tiletune, worker, --backend, msprof, --device, "0"]
    hostname: ${WORKER_NAME:-}
    shm_size: 1g
    devices:
      - /dev/davinci${NPU:-0}
      - /dev/davinci_manager
      - /dev/devmm_svm
      - /dev/hisi_hdc
    volumes:
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
      - /usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64:ro
      - /usr/local/Ascend/driver/version.info:/usr/local/Ascend/driver/version.info:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro
      - ${SUITES_FOLDER:-./app/tuner/shipped}:/suites:ro

  # A 950 has other device nodes, and a container does not start if it names one that the host lacks.
  worker-950:
    <<: *npu-worker
    profiles: [ascend-950]
    devices:
      - /dev/davinci${NPU:-0}
      - /dev/davinci_manager
      - /dev/hisi_hdc
      - /dev/ummu
      - /dev/uburma
    volumes:
      - /usr/local/dcmi:/usr/local/dcmi:ro
      - /usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
      - /usr/local/Ascend/driver:/usr/local/Ascend/driver:ro
      - /etc/ascend_install.info:/etc/ascend_install.info:ro
      - ${SUITES_FOLDER:-./app/tuner/shipped}:/suites:ro

  offline-worker:
    <<: *worker
    profiles: [offline]
    build:
      context: .
      dockerfile: docker/service.Dockerfile
      target: offline
    command: [tiletune, worker, --backend, offline, --chip, "${OFFLINE_CHIP:-Ascend910_9382}"]
    volumes:
      - ${SUITES_FOLDER:-./app/tuner/shipped}:/suites:ro

volumes:
  database:
