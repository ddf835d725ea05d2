# promtool test rules pmcfs.rules.test.yml
rule_files:
  - pmcfs.rules.yml

tests:
  - name: IPC is weighted by cycles, over the hosts that count both events
    interval: 1m
    input_series:
      - series: 'pmcfs_events_total{instance="a",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+6000x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="a",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+18000x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      # A second bank on the same service adds nothing.
      - series: 'pmcfs_events_total{instance="a",bank="bank/twin",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+6000x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/twin",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="b",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+18000x10
      - series: 'pmcfs_slot_state{instance="b",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="b",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+18000x10
      - series: 'pmcfs_slot_state{instance="b",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      # A user's service and a container's, of the same name, are not this one.
      - series: 'pmcfs_events_total{instance="a",bank="bank/user",slot="ctr00",event="cycles",levels="both",target="cgroup user.slice/user-1000.slice/user@1000.service/app.slice/web.service"}'
        values: 0+90000x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/user",slot="ctr00",event="cycles",levels="both",target="cgroup user.slice/user-1000.slice/user@1000.service/app.slice/web.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="a",bank="bank/guest",slot="ctr00",event="instructions",levels="both",target="cgroup machine.slice/guest.scope/system.slice/web.service"}'
        values: 0+90000x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/guest",slot="ctr00",event="instructions",levels="both",target="cgroup machine.slice/guest.scope/system.slice/web.service",state="on"}'
        values: 1+0x10
      # This host's instructions are disabled, so its cycles must not lower the ratio.
      - series: 'pmcfs_events_total{instance="c",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service"}'
        values: 0+60000x10
      - series: 'pmcfs_slot_state{instance="c",bank="bank/web",slot="ctr00",event="cycles",levels="both",target="cgroup system.slice/web.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="c",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service"}'
        values: 500+0x10
      - series: 'pmcfs_slot_state{instance="c",bank="bank/web",slot="ctr01",event="instructions",levels="both",target="cgroup system.slice/web.service",state="off"}'
        values: 1+0x10
      # An idle service has no IPC.
      - series: 'pmcfs_events_total{instance="a",bank="bank/db",slot="ctr00",event="cycles",levels="both",target="cgroup db.service"}'
        values: 0+0x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/db",slot="ctr00",event="cycles",levels="both",target="cgroup db.service",state="on"}'
        values: 1+0x10
      - series: 'pmcfs_events_total{instance="a",bank="bank/db",slot="ctr01",event="instructions",levels="both",target="cgroup db.service"}'
        values: 0+0x10
      - series: 'pmcfs_slot_state{instance="a",bank="bank/db",slot="ctr01",event="instructions",levels="both",target="cgroup db.service",state="on"}'
        values: 1+0x10
    promql_expr_test:
      - expr: service:pmcfs_instructions_per_cycle:ratio_rate5m
        eval_time: 10m
        exp_samples:
          - labels: 'service:pmcfs_instructions_per_cycle:ratio_rate5m{service="web",levels="both"}'
            value: 1.5

  - name: a slot that stays starved alerts, until it counts again
    interval: 1m
    input_series:
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr00",state="starved"}'
        values: 1 1 1 1 stale
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr01",state="on"}'
        values: 1+0x5
    alert_rule_test:
      - alertname: PmcfsSlotStarved
        eval_time: 1m
      - alertname: PmcfsSlotStarved
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, bank: all, slot: ctr00, state: starved}
            exp_annotations:
              summary: all/ctr00 on a lost its counter
              description: Free a hardware counter or share the slot, then enable it again.
      - alertname: PmcfsSlotStarved
        eval_time: 5m

  - name: low coverage alerts only while the slot is on
    interval: 1m
    input_series:
      - series: 'pmcfs_slot_coverage_ratio{instance="a",bank="all",slot="ctr00"}'
        values: 0.25+0x20
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr00",state="on"}'
        values: 1+0x20
      - series: 'pmcfs_slot_coverage_ratio{instance="a",bank="all",slot="ctr01"}'
        values: 0.25+0x20
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr01",state="off"}'
        values: 1+0x20
      - series: 'pmcfs_slot_coverage_ratio{instance="a",bank="all",slot="ctr02"}'
        values: 0.75+0x20
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr02",state="on"}'
        values: 1+0x20
    alert_rule_test:
      - alertname: PmcfsLowCoverage
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, bank: all, slot: ctr00}
            exp_annotations:
              summary: all/ctr00 on a is mostly an estimate
              description: It had a counter for 25% of the time.

  - name: a host that answers without pmcfs has one alert, and one that is down has another
    interval: 1m
    input_series:
      - series: 'up{job="pmcfs",instance="a"}'
        values: 1+0x10
      - series: 'pmcfs_build_info{job="pmcfs",instance="a",version="0.1.0"}'
        values: 1+0x10
      - series: 'up{job="pmcfs",instance="b"}'
        values: 1+0x10
      - series: 'up{job="pmcfs",instance="c"}'
        values: 0+0x10
    alert_rule_test:
      - alertname: PmcfsMissing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: pmcfs, instance: b}
            exp_annotations:
              summary: b answers without pmcfs metrics
              description: Check that pmcfs runs, and that node_exporter may read metrics.prom.
      - alertname: PmcfsDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: pmcfs, instance: c}
            exp_annotations:
              summary: c cannot be scraped
              description: Check that pmcfs and its exporter run, and that the exporter may read metrics.prom.

  - name: a doubt alerts while its slot is on, unless it is only sharing
    interval: 1m
    input_series:
      - series: 'pmcfs_slot_doubt{instance="a",bank="all",slot="ctr00",reason="gap"}'
        values: 1+0x20
      - series: 'pmcfs_slot_doubt{instance="a",bank="all",slot="ctr00",reason="shared"}'
        values: 1+0x20
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr00",state="on"}'
        values: 1+0x20
      - series: 'pmcfs_slot_doubt{instance="a",bank="all",slot="ctr01",reason="gap"}'
        values: 1+0x20
      - series: 'pmcfs_slot_state{instance="a",bank="all",slot="ctr01",state="off"}'
        values: 1+0x20
    alert_rule_test:
      - alertname: PmcfsSlotDoubted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, bank: all, slot: ctr00, reason: gap}
            exp_annotations:
              summary: all/ctr00 on a may have missed events
              description: See gap under DOUBT in pmcfs(5). A reset ends a past doubt.

  - name: a daemon in trouble alerts, and a healthy one does not
    interval: 1m
    input_series:
      - {series: 'pmcfs_daemon_open_fds{instance="a"}', values: 900+0x10}
      - {series: 'pmcfs_daemon_max_fds{instance="a"}', values: 1000+0x10}
      - {series: 'pmcfs_daemon_config_failed_lines{instance="a"}', values: 0+0x10}
      - {series: 'pmcfs_daemon_config_reload_failed{instance="a"}', values: 1+0x10}
      - {series: 'pmcfs_daemon_start_time_seconds{instance="a"}', values: 1 2 3 4+0x7}
      - {series: 'pmcfs_daemon_open_fds{instance="b"}', values: 900+0x10}
      - {series: 'pmcfs_daemon_max_fds{instance="b"}', values: 2000+0x10}
      - {series: 'pmcfs_daemon_config_failed_lines{instance="b"}', values: 0+0x10}
      - {series: 'pmcfs_daemon_config_reload_failed{instance="b"}', values: 0+0x10}
      - {series: 'pmcfs_daemon_start_time_seconds{instance="b"}', values: 1 2+0x9}
      - {series: 'pmcfs_daemon_restarts_total{instance="a",cause="command"}', values: 0 1+0x9}
      - {series: 'pmcfs_daemon_restarts_total{instance="a",cause="crash"}', values: 1+0x10}
      - {series: 'pmcfs_daemon_restarts_total{instance="b",cause="hang"}', values: 0 1+0x9}
      - {series: 'pmcfs_daemon_config_waiting_lines{instance="b"}', values: 2 2 0+0x8}
      - {series: 'pmcfs_daemon_config_waiting_lines{instance="c"}', values: 2+0x10}
    alert_rule_test:
      - alertname: PmcfsDescriptorsLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: pmcfs on a uses 90% of its descriptors
              description: Remove banks, or raise LimitNOFILE in the unit.
      - alertname: PmcfsConfigFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Some of the configuration on a is not in force
              description: systemctl status pmcfs names a line that failed, and the root ctl those that wait for a GPU.
          - exp_labels: {severity: warning, instance: c}
            exp_annotations:
              summary: Some of the configuration on c is not in force
              description: systemctl status pmcfs names a line that failed, and the root ctl those that wait for a GPU.
      - alertname: PmcfsRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: pmcfs on a keeps restarting
              description: Each restart zeroes the counts. journalctl -u pmcfs has the cause.
      - alertname: PmcfsCrashed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, cause: hang}
            exp_annotations:
              summary: pmcfs on b was replaced after a hang
              description: The counts carried on, but samples may be lost. journalctl -u pmcfs has the cause.
