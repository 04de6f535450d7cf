# The UI, the daemon and two workers, with PostgreSQL and Redis. Copy example.env to .env first.
name: stock-pipeline

x-pipeline: &pipeline
  image: stock-pipeline
  pull_policy: never
  restart: unless-stopped
  env_file: .env
  environment:
    STOCK_STATE__URL: postgresql://stock:${POSTGRES_PASSWORD:?set it in .env}@postgres/stock
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://stock:${POSTGRES_PASSWORD}@postgres/stock
    CELERY_BROKER_URL: redis://redis:6379/0
    CELERY_RESULT_BACKEND: redis://redis:6379/0
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  daemon:
    <<: *pipeline
    build: { context: .., dockerfile: deploy/Dockerfile }

  ui:
    <<: *pipeline
    command: dagster-webserver --host 0.0.0.0 --port 3000
    ports:
      - 127.0.0.1:3000:3000 # loopback only, because the UI has no authentication

  # Disable prefetching, because a prefetched run would not start if its worker died.
  worker:
    <<: *pipeline
    command: celery --app dagster_celery.app worker --concurrency 3 --disable-prefetch
    deploy: { replicas: 2 }

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: stock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username stock
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped

volumes:
  postgres:
