groups:
  - name: pmcfs-records
    rules:
      # Banks that watch the same service count the same events, so they must not be added up.
      # Only slices lie above the host's own services. A user or a container may have a namesake.
      - record: instance_service:pmcfs_events:rate5m
        expr: |
          max by (instance, service, event, levels, filter) (
            label_replace(
              rate(pmcfs_events_total{target=~"cgroup ([^/]+\\.slice/)*[^/]+\\.service"}[5m])
                and ignoring (state, unit) pmcfs_slot_state{state="on"},
              "service", "$1", "target", "cgroup (?:.*/)?(.+)\\.service"
            )
          )

      # A host is left out unless it has both events, as when one of them is starved.
      - record: service:pmcfs_instructions_per_cycle:ratio_rate5m
        expr: |
          sum by (service, levels) (
            instance_service:pmcfs_events:rate5m{event="instructions"}
              and ignoring (event) instance_service:pmcfs_events:rate5m{event="cycles"}
          )
          /
          (
            sum by (service, levels) (
              instance_service:pmcfs_events:rate5m{event="cycles"}
                and ignoring (event) instance_service:pmcfs_events:rate5m{event="instructions"}
            ) > 0
          )

  - name: pmcfs-alerts
    rules:
      - alert: PmcfsSlotStarved
        expr: pmcfs_slot_state{state="starved"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.bank }}/{{ $labels.slot }} on {{ $labels.instance }} lost its counter'
          description: Free a hardware counter or share the slot, then enable it again.

      - alert: PmcfsLowCoverage
        expr: pmcfs_slot_coverage_ratio < 0.5 and ignoring (state) pmcfs_slot_state{state="on"}
        for: 15m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.bank }}/{{ $labels.slot }} on {{ $labels.instance }} is mostly an estimate'
          description: It had a counter for {{ $value | humanizePercentage }} of the time.

      - alert: PmcfsMissing
        expr: up{job="pmcfs"} == 1 unless on (job, instance) pmcfs_build_info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} answers without pmcfs metrics'
          description: Check that pmcfs runs, and that node_exporter may read metrics.prom.

      # pmcfs-exporter fails the scrape when the mount is absent, dead or hung.
      - alert: PmcfsDown
        expr: up{job="pmcfs"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} cannot be scraped'
          description: Check that pmcfs and its exporter run, and that the exporter may read metrics.prom.

      # A shared slot is an estimate by choice, and PmcfsLowCoverage says when it is a poor one.
      - alert: PmcfsSlotDoubted
        expr: pmcfs_slot_doubt{reason!="shared"} and ignoring (reason, state) pmcfs_slot_state{state="on"}
        for: 15m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.bank }}/{{ $labels.slot }} on {{ $labels.instance }} may have missed events'
          description: See {{ $labels.reason }} under DOUBT in pmcfs(5). A reset ends a past doubt.

      - alert: PmcfsDescriptorsLow
        expr: pmcfs_daemon_open_fds / pmcfs_daemon_max_fds > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: pmcfs on {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its descriptors
          description: Remove banks, or raise LimitNOFILE in the unit.

      - alert: PmcfsConfigFailed
        expr: >-
          pmcfs_daemon_config_failed_lines + pmcfs_daemon_config_reload_failed > 0
          or pmcfs_daemon_config_waiting_lines > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Some of the configuration on {{ $labels.instance }} is not in force
          description: systemctl status pmcfs names a line that failed, and the root ctl those that wait for a GPU.

      - alert: PmcfsRestarting
        expr: changes(pmcfs_daemon_start_time_seconds[30m]) > 2
        labels:
          severity: warning
        annotations:
          summary: pmcfs on {{ $labels.instance }} keeps restarting
          description: Each restart zeroes the counts. journalctl -u pmcfs has the cause.

      - alert: PmcfsCrashed
        expr: increase(pmcfs_daemon_restarts_total{cause!="command"}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: pmcfs on {{ $labels.instance }} was replaced after a {{ $labels.cause }}
          description: The counts carried on, but samples may be lost. journalctl -u pmcfs has the cause.
