# Replicas behind HAProxy, with Valkey, Prometheus and Grafana. It needs KEEPSIGHT_TOKEN and STORE_PASSWORD.
name: keepsight-cluster

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  keepsight:
    extends: {file: compose.yaml, service: keepsight}
    environment:
      KEEPSIGHT_STORE: valkey://:${STORE_PASSWORD:?set it to the output of `openssl rand -hex 32`}@store:6379
      KEEPSIGHT_WORKERS: ${KEEPSIGHT_WORKERS:-2}
    ports: !reset []
    deploy:
      replicas: ${REPLICAS:-2}
    # Started after the store and so stopped before it, while their sessions can still be saved.
    depends_on: [store]

  proxy:
    <<: *service
    image: haproxy:2.6
    environment:
      REPLICAS: keepsight
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports:
      - ${PUBLISH:-127.0.0.1}:50051:50051
    stop_signal: SIGTERM

  store:
    <<: *service
    image: valkey/valkey:9
    user: valkey
    environment:
      STORE_PASSWORD: ${STORE_PASSWORD:?}
      STORE_MEMORY: ${STORE_MEMORY:-}
    volumes:
      - ./valkey.sh:/etc/valkey/valkey.sh:ro
    entrypoint: [sh, /etc/valkey/valkey.sh]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look, and there is no account with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboard.json:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  prometheus:
