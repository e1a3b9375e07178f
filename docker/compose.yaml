# One server. From the repository's root: KEEPSIGHT_TOKEN=... docker compose --file docker/compose.yaml up --build
name: keepsight

services:
  keepsight:
    image: keepsight:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    environment:
      KEEPSIGHT_TOKEN: ${KEEPSIGHT_TOKEN:?set it to a long random secret, such as the output of `openssl rand -hex 32`}
      KEEPSIGHT_WORKERS: ${KEEPSIGHT_WORKERS:-}
      KEEPSIGHT_WARM: ${KEEPSIGHT_WARM:-}
      KEEPSIGHT_MAX_SESSIONS: ${KEEPSIGHT_MAX_SESSIONS:-}
    ports:
      - ${PUBLISH:-127.0.0.1}:50051:50051
      - 127.0.0.1:8050:8050
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
