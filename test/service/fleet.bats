#!/usr/bin/env bats
# Hosts and a Prometheus, each in a network namespace that the test makes.

load service
load ../gpu/gpu

TOTALS="pmcfs_events_total{event=\"$CALLS\"}"

# add_host N: 192.0.2.N, with the guide's configuration, wired to $MONITOR.
add_host() {
	make_host
	NETWORKS[$1]=$HOST
	on "$MONITOR" ip link add "to$1" type veth peer name eth0 netns "$HOST"
	on "$MONITOR" ip address add 192.0.2.100 peer "192.0.2.$1" dev "to$1"
	on "$MONITOR" ip link set "to$1" up
	on "$HOST" ip address add "192.0.2.$1/24" dev eth0
	on "$HOST" ip link set eth0 up

	mkdir -p "$CGROUP/host$1.slice/web.service"
	guide 'Choose what to count' conf |
		sed "s|system.slice|$CGROUP_NAME/host$1.slice|" >"$WORK/host$1.conf"
	printf '%s\n' "bank/web/ctr04 set $CALLS; enable" 'metrics.prom chown 0:65534; chmod 640' \
		>>"$WORK/host$1.conf"
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(exec_on "$HOST")
	mount_pmcfs -o "config=$WORK/host$1.conf"
	MOUNTS[$1]=$MNT
	start_exporter "$HOST" "192.0.2.$1" "$MNT"
}

# start_prometheus SED_SCRIPT: with the guide's configuration, as the script edits it.
start_prometheus() {
	sed -E -e "$1" -e 's/15s/500ms\n  evaluation_interval: 500ms/' \
		"$SOURCE/doc/service/prometheus.yml" >"$WORK/prometheus.yml"
	sed "s|\"cgroup |&$CGROUP_NAME/|" "$SOURCE/doc/service/pmcfs.rules.yml" >"$WORK/pmcfs.rules.yml"
	spawn exec_on "$MONITOR" prometheus --config.file="$WORK/prometheus.yml" --log.level=error \
		--storage.tsdb.path="$WORK/tsdb" --web.listen-address=127.0.0.1:9090
}

# restart_host N: on the dead mount.
restart_host() {
	local dir=${MOUNTS[$1]}
	exec_on "${NETWORKS[$1]}" pmcfs -f -o "config=$WORK/host$1.conf" "$dir" >"$dir.log" 2>&1 3>&- &
	# shellcheck disable=SC2034 # for clean_up
	DAEMONS["$dir"]=$!
	wait_for grep -q . "$dir/info"
}

# work N CALLS
work() {
	in_cgroup "$CGROUP/host$1.slice/web.service" workload getsid "$2"
}

# answers QUERY VALUES: in the order of the hosts.
answers() {
	equal "$(on "$MONITOR" curl -qsSf --noproxy '*' --data-urlencode "query=$1" \
		http://127.0.0.1:9090/api/v1/query |
		jq -r '.data.result | sort_by(.metric.instance) | map(.value[1]) | join(" ")')" "$2"
}

now_ms() {
	date +%s%3N
}

# since MS FUNCTION VALUES: what a function of the totals gives, from that time until now.
since() {
	local now
	now=$(now_ms)
	answers "$2(${TOTALS}[$((now - $1))ms] @ ${now%???}.${now: -3})" "$3"
}

has_rows() {
	on "$MONITOR" curl -qsSf --noproxy '*' --data-urlencode "query=$1" http://127.0.0.1:9090/api/v1/query |
		jq -e '.data.result | length > 0' >/dev/null
}

# queries [TITLE]: those of the dashboard's panels, with its variables filled in.
queries() {
	# shellcheck disable=SC2016 # Grafana's variables
	jq -r --arg title "${1:-}" '.panels[] | select($title == "" or .title == $title) | .targets[]?.expr' \
		"$SOURCE/doc/service/dashboard.json" | sed 's/$instance/.*/g; s/$__rate_interval/1m/g'
}

@test "Prometheus sums a fleet exactly, and sees no spike when a daemon is killed and restarted" {
	local n configuration quiet
	need_program prometheus prometheus-node-exporter curl jq
	make_cgroup
	make_host
	MONITOR=$HOST
	start_prometheus 's/web([123]):9774/192.0.2.\1:9100/g'
	for n in 1 2 3; do add_host $n; done
	wait_for answers "$TOTALS" '0 0 0'

	work 1 1000
	work 2 20000
	work 3 300000
	wait_for answers "sum($TOTALS)" 321000
	answers "$TOTALS" '1000 20000 300000'
	wait_for answers "$(guide Collect promql) > bool 0" '1 1 1'
	wait_for answers "instance_service:pmcfs_events:rate5m{service=\"web\",event=\"$CALLS\"} > bool 0" \
		'1 1 1'

	quiet=$(now_ms)
	wait_for since "$quiet" rate '0 0 0'
	configuration=$(cat "${MOUNTS[2]}/ctl")
	crash_pmcfs "${MOUNTS[2]}"
	wait_for answers "$TOTALS" '1000 300000'
	wait_for answers 'ALERTS{alertname="PmcfsMissing",instance="192.0.2.2:9100"}' 1

	restart_host 2
	equal "$(cat "${MOUNTS[2]}/ctl")" "$configuration"
	wait_for answers "$TOTALS" '1000 0 300000'
	since "$quiet" resets '0 1 0'
	since "$quiet" rate '0 0 0'

	for n in 1 2 3; do work $n 50; done
	wait_for answers "$TOTALS" '1050 50 300050'
}

@test "through pmcfs-exporter, each of the dashboard's queries has rows, and a stopped daemon is down" {
	local query list
	need_program prometheus curl jq
	make_cgroup
	make_host
	MONITOR=$HOST
	# There may be no PMU, so Prometheus takes a slot's name for its event.
	# shellcheck disable=SC2016 # sed's last line
	start_prometheus 's/\[.web1.*/[127.0.0.1:9774]/; $a\    metric_relabel_configs: \
      - {source_labels: [name], regex: (.+), target_label: event}
'
	make_amd_card
	store "$HWMON/power1_average" 30000000
	store "$DEVICE/mem_info_vram_used" 4096
	mount_root -o gid=65534
	cat >ctl <<-EOF
		gpu0000 preset default; enable
		bank/web mkdir; cgroup $CGROUP_NAME; set $CALLS,$CALLS,task-clock; metric two = 2 + 0 * ctr00; enable
		all set task-clock; by cgroup; enable
		bank/web/ctr00 name cycles
		bank/web/ctr01 name instructions
	EOF
	start_pmcfs_exporter "$HOST" "$MNT"
	wait_for answers 'pmcfs_events_total{bank="bank/web"}' '0 0'
	in_cgroup "$CGROUP" workload getsid 1000
	wait_for answers 'pmcfs_events_total{bank="bank/web"}' '1000 1000'

	mapfile -t list < <(queries)
	equal ${#list[@]} "$(grep -c '"expr"' "$SOURCE/doc/service/dashboard.json")"
	for query in "${list[@]}"; do wait_for has_rows "$query"; done
	answers "$(queries 'Instructions per cycle')" 1
	answers "$(queries Load)" 0.37

	cd "$WORK"
	# shellcheck disable=SC2153 # from mount_pmcfs
	kill -STOP "$DAEMON"
	run wait_for answers 'ALERTS{alertname="PmcfsDown"}' 1
	kill -CONT "$DAEMON"
	equal "$status" 0
}
