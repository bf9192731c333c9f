# Runs PostgreSQL, two Stoker servers with the demo's tasks, and the dashboard. To start them:
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" >> .env    # once
#   docker compose up --build
# Then open the sign-in link that the dashboard prints in its log.

x-stoker: &stoker
  build: .
  # A server reaps the orphans of its jobs. An init process also reaps those of a killed server.
  init: true
  restart: unless-stopped
  environment:
    STOKER_DATABASE_URL: postgresql://stoker@postgres/stoker
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stoker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - jobs:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "stoker"]
      interval: 2s
      retries: 30

  server:
    <<: *stoker
    command: ["server", "stoker.demo.shop:app"]
    deploy:
      replicas: 2
    healthcheck:
      test: ["CMD", "stoker", "health"]
      interval: 15s
      timeout: 10s
      start_period: 20s

  dashboard:
    <<: *stoker
    command: ["dashboard", "--host", "0.0.0.0"]
    ports:
      - "127.0.0.1:8000:8000"

volumes:
  jobs:
