# Production on one machine. docs/production.md shows how to make the .env file that holds the secrets.
name: durable-admin

x-product: &product
  image: ${IMAGE:-durable-admin}
  init: true
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  environment:
    DATABASE_URL: postgres://durable:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/durable
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    DURABLE_SECRET_KEY: ${DURABLE_SECRET_KEY:?set it in .env}
    DURABLE_FUNCTIONS: ${DURABLE_FUNCTIONS:-}
    DURABLE_TEMPLATES: ${DURABLE_TEMPLATES:-}
    DURABLE_PUBLIC_URL: ${DURABLE_PUBLIC_URL:-}
    SCRIPT_NAME: ${SCRIPT_NAME:-}
    DURABLE_TLS_PROXY: ${DURABLE_TLS_PROXY:-true}
    DURABLE_INTERNAL_HOSTS: web
    DURABLE_WEBHOOK_URL: ${DURABLE_WEBHOOK_URL:-}
    DURABLE_WEBHOOK_SECRET: ${DURABLE_WEBHOOK_SECRET:-}
    DURABLE_ALERTS: ${DURABLE_ALERTS:-}
    DURABLE_ALERT_AFTER_SECONDS: ${DURABLE_ALERT_AFTER_SECONDS:-}
    DURABLE_APPROVAL_EMAIL: ${DURABLE_APPROVAL_EMAIL:-}
    DURABLE_SMTP_HOST: ${DURABLE_SMTP_HOST:-}
    DURABLE_SMTP_PORT: ${DURABLE_SMTP_PORT:-}
    DURABLE_SMTP_SECURITY: ${DURABLE_SMTP_SECURITY:-}
    DURABLE_SMTP_USER: ${DURABLE_SMTP_USER:-}
    DURABLE_SMTP_PASSWORD: ${DURABLE_SMTP_PASSWORD:-}
    DURABLE_EMAIL_FROM: ${DURABLE_EMAIL_FROM:-}
    DURABLE_OIDC_ISSUER: ${DURABLE_OIDC_ISSUER:-}
    DURABLE_OIDC_CLIENT_ID: ${DURABLE_OIDC_CLIENT_ID:-}
    DURABLE_OIDC_CLIENT_SECRET: ${DURABLE_OIDC_CLIENT_SECRET:-}
    DURABLE_OIDC_ADMIN_GROUP: ${DURABLE_OIDC_ADMIN_GROUP:-}
    DURABLE_OIDC_GROUPS_CLAIM: ${DURABLE_OIDC_GROUPS_CLAIM:-}
    DURABLE_OIDC_SCOPES: ${DURABLE_OIDC_SCOPES:-}
    DURABLE_OIDC_SESSION_HOURS: ${DURABLE_OIDC_SESSION_HOURS:-}
    DURABLE_PASSWORD_SIGN_IN: ${DURABLE_PASSWORD_SIGN_IN:-}
    DURABLE_ENCRYPTION_KEYS: ${DURABLE_ENCRYPTION_KEYS:-}
    DURABLE_LOG_FORMAT: json
    # Without a value, a variable is passed on only if it is set.
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:
    OTEL_SERVICE_NAME:
    OTEL_TRACES_SAMPLER:
    OTEL_TRACES_SAMPLER_ARG:
    DURABLE_TRACE_URL:
    SENTRY_DSN:
    SENTRY_ENVIRONMENT:
    DURABLE_SENTRY_ERROR_TEXT:
  # The code is the image's own unless FUNCTIONS_DIR is set. The mount is beside it, so that it hides nothing.
  working_dir: ${FUNCTIONS_DIR:+/mnt}/functions
  volumes:
    - ${FUNCTIONS_DIR:-./examples}:/mnt/functions:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checks: &checks
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: durable
      POSTGRES_DB: durable
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets up, the image runs a temporary server that listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, durable]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    # It carries only hints, so it keeps nothing on disk.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *product
    # Only this service builds, and under a fixed name, so that a build never overwrites your own IMAGE.
    image: durable-admin
    build: .
    command: [durable-admin, migrate, --no-input]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *product
    command: [durable-admin, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:${PORT:-8000}:8000
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *product
    command: [durable-admin, worker, "--concurrency=${CONCURRENCY:-}"]
    # Running steps get this long to report. It is the default `timeout` of an invocation.
    stop_grace_period: 15m
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *checks
      test: [CMD, durable-admin, check_health, worker]

  scheduler:
    <<: *product
    command: [durable-admin, scheduler]
    healthcheck:
      <<: *checks
      test: [CMD, durable-admin, check_health, scheduler]

volumes:
  database:
