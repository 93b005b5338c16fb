# Scrapes `relay metrics` on this host: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: relay
    static_configs:
      - targets: ["127.0.0.1:2112"]
