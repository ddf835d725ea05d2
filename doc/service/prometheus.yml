global:
  scrape_interval: 15s

rule_files:
  - pmcfs.rules.yml

scrape_configs:
  - job_name: pmcfs
    static_configs:
      - targets: ['web1:9774', 'web2:9774', 'web3:9774'] # or 9100, for node_exporter
