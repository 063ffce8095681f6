global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each site, with a name that begins with "visitprofiles".
  - job_name: visitprofiles
    dns_sd_configs:
      - names: [ingest, model, serve]
        type: A
        port: 9090
        refresh_interval: 15s
