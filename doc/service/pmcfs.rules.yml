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
