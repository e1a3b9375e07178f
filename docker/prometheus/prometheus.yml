global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: keepsight
    dns_sd_configs:
      - {names: [keepsight], type: A, port: 8050, refresh_interval: 5s}
  - job_name: haproxy
    static_configs:
      - targets: ["proxy:8404"]
