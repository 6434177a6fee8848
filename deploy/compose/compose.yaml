# `docker compose up` runs the demo. For a tenant, copy .env.example to .env and fill it in.
name: fabric-latency

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  exporter:
    <<: *service
    build: ../..
    command: ["${EXPORTER_COMMAND:-demo}"]
    # Additional variables, such as HTTPS_PROXY. Separate from .env, which contains other services' secrets.
    env_file:
      - path: exporter/.env
        required: false
    environment:
      # From .env or the shell. A variable that neither sets stays unset.
      AZURE_TENANT_ID:
      AZURE_CLIENT_ID:
      AZURE_CLIENT_SECRET:
      AZURE_AUTHORITY_HOST:
      FABRIC_EXPORTER_CONFIG_FILE: /etc/fabric-latency-exporter/config.yaml
      # The base URL of the links in alerts.
      FABRIC_EXPORTER_WEB_EXTERNAL_URL: http://localhost:10731
    read_only: true
    tmpfs: [/tmp]
    ports: ["127.0.0.1:10731:10731"]
    volumes:
      - ./exporter:/etc/fabric-latency-exporter:ro
      - ledger:/var/lib/fabric-latency-exporter

  prometheus:
    <<: *service
    image: quay.io/prometheus/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # The p95 rules need 14 days; the rest is for the dashboards and for backfill.
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus:/etc/prometheus/rules:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: quay.io/prometheus/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: docker.io/grafana/grafana:12.1.0
    environment:
      # Anonymous users on this machine have read access; changes require the admin password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/fabric.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/fabric.yaml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  ledger:
  prometheus:
  alertmanager:
  grafana:
