global:
  scrape_interval: 15s

rule_files:
  - pmcfs.rules.yml

scrape_configs:
  - job_name: pmcfs
    static_configs:
      - targets: ['web1:9100', 'web2:9100', 'web3:9100']
