#!/usr/bin/env bats

load service
load ../gpu/gpu

# metric NAME [TEXT]...: the value on each line of that metric that holds every TEXT.
metric() {
	local lines text
	lines=$(grep "^$1{" "$MNT/metrics.prom") || return
	for text in "${@:2}"; do
		lines=$(grep -F -- "$text" <<<"$lines") || return
	done
	awk '{ print $NF }' <<<"$lines"
}

has_line() {
	grep -qxF -- "$1" metrics.prom || fail "no line $1 in: $(cat metrics.prom)"
}

promtool_accepts() {
	need_program promtool
	promtool check metrics <metrics.prom
}

@test "with no slot in use there is only the daemon and its version" {
	mount_pmcfs
	equal "$(grep -vE '^(#|pmcfs_daemon_)' metrics.prom)" \
		"pmcfs_build_info{version=\"$(pmcfs --version | cut -d ' ' -f 2)\"} 1"
	promtool_accepts
}

@test "a slot has its exact count, its state and its coverage, under the promised labels" {
	local labels="bank=\"core0000\",slot=\"ctr12\",event=\"$CALLS\",levels=\"both\",target=\"cpus 0\""
	mount_pmcfs
	echo "set $CALLS; enable" >core0000/ctr12ctl
	workload -c 0 getsid 1234
	has_line "pmcfs_events_total{$labels} 1234"
	has_line "pmcfs_slot_state{$labels,state=\"on\"} 1"
	has_line "pmcfs_slot_coverage_ratio{$labels} 1"
	echo disable >core0000/ctr12ctl
	echo 0xffffffffffffffff >core0000/ctr12
	has_line "pmcfs_events_total{$labels} 18446744073709551615"
	equal "$(metric pmcfs_slot_state)" 1
	has_line "pmcfs_slot_state{$labels,state=\"off\"} 1"
	equal "$(grep -c ctr12 metrics.prom)" 3
}

@test "values are in base units, and a gauge that is off is left out" {
	make_amd_card
	store "$DEVICE/pp_dpm_sclk" '0: 500Mhz' '1: 2100Mhz *'
	mount_root
	echo 'set task-clock' >all/ctr00ctl
	echo 1500000001 >all/ctr00
	use 'temperature,render busy,frequency'
	equal "$(metric pmcfs_event_seconds_total)" 1.500000001
	equal "$(metric pmcfs_reading_celsius 'bank="gpu0000"')" 51.5
	equal "$(metric pmcfs_reading_hertz)" 2100000000
	equal "$(metric pmcfs_reading_ratio 'event="render busy"')" 0.37
	echo disable >gpu0000/ctl
	not metric pmcfs_reading_celsius
	equal "$(metric pmcfs_slot_state 'event="temperature"' 'state="off"')" 1
}

@test "a slot that samples accounts for every sample" {
	mount_pmcfs
	echo "set $CALLS; period 1; enable" >core0000/ctr00ctl
	echo 'set page-faults' >core0000/ctr01ctl
	workload -c 0 getsid 300
	echo disable >core0000/ctl
	equal "$(metric pmcfs_slot_samples_total)" 300
	equal "$(metric pmcfs_slot_lost_samples_total)" 0
	equal "$(metric pmcfs_slot_throttles_total)" 0
}

@test "promtool accepts every kind of bank" {
	local clone bank
	make_amd_card
	make_cgroup
	mount_root
	start_workload getsid 1
	exec 4<>bank/clone
	read -r clone <&4
	mkdir bank/{cpus,process,service,future,aimless,empty}
	cat >ctl <<-EOF
		core0000 preset default; enable
		all set page-faults:u,cpu-clock; share; enable
		gpu0000 preset default; enable
		bank/cpus cpus 0; set cpu-clock; freq 99; enable
		bank/process pid $WORKLOAD; set task-clock; enable
		bank/service cgroup $CGROUP_NAME; set page-faults,page-faults; enable
		bank/future cgroup $CGROUP_NAME/not-yet; set page-faults; enable
		bank/aimless set page-faults
		bank/$clone pid $$; set page-faults; enable
	EOF
	go
	wait_for metric pmcfs_slot_state "target=\"pid $WORKLOAD\"" 'state="ended"'
	metric pmcfs_slot_state 'bank="bank/future"' 'state="offline"'
	for bank in core0000 all gpu0000 bank/{cpus,process,service,future,aimless,"$clone"}; do
		equal "$(metric pmcfs_slot_state "bank=\"$bank\"" | wc -l)" "$(cell "$bank/stat" slot | wc -l)"
	done
	promtool_accepts
	exec 4>&-
}

@test "quotes, backslashes, newlines and tabs stay inside their labels" {
	local target='target="cgroup a\"} 1\nb\\n\\x09é"'
	local filter='filter="prev_comm == \"a\\b\nc\""'
	mount_pmcfs -o gid=65534
	mkdir bank/odd
	printf '%s\n' $'bank/odd cgroup "a\\"} 1\\nb\\\\n\té"' \
		'bank/odd set sched:sched_switch; filter "prev_comm == \"a\\b\nc\""; enable' >ctl
	equal "$(metric pmcfs_events_total "$target" "$filter")" 0
	promtool_accepts

	need_program prometheus-node-exporter curl
	make_host
	start_exporter "$HOST" 127.0.0.1 "$MNT"
	scrape "$HOST" 127.0.0.1 >"$WORK/scraped"
	grep -x 'node_textfile_scrape_error 0' "$WORK/scraped"
	grep ^pmcfs_events_total "$WORK/scraped" | grep -F "$target" | grep -F "$filter"
}

@test "node_exporter reads fresh counts through a link, once the guide's lines let it" {
	need_program prometheus-node-exporter curl
	make_host
	mount_pmcfs
	mkdir "$WORK/textfiles"
	guide Collect sh 2 | grep ^ln | sed "s|/mnt/pmc|$MNT|; s|/var/lib/prometheus/node-exporter|$WORK/textfiles|" | sh -e
	echo "set $CALLS; enable" >all/ctl
	start_exporter "$HOST" 127.0.0.1 "$WORK/textfiles"
	matches "$(scrape "$HOST" 127.0.0.1)" '^node_textfile_scrape_error 1'
	guide Collect sh 2 | sed -n '/^echo/ { s/prometheus/65534/; s/>.*/>ctl/; p }' | sh -e
	matches "$(scrape "$HOST" 127.0.0.1)" '^pmcfs_events_total.* 0$'
	workload getsid 77
	matches "$(scrape "$HOST" 127.0.0.1)" '^pmcfs_events_total.* 77$'
}

@test "the manual lists exactly the metrics that exist" {
	equal "$(grep -o 'pmcfs_[a-z_]*' "$SOURCE/doc/pmcfs-metrics.7.scd" | sort -u)" \
		"$(grep -o 'pmcfs_[a-z_]*' "$SOURCE/fs/files/prom_family.c" | sort)"
}

@test "promtool accepts the name of every metric, even those that need other hardware" {
	need_program promtool
	sed -En 's/.*"(pmcfs_[a-z_]+)", "([a-z]+)".*/# HELP \1 Some.\n# TYPE \1 \2\n\1 1/p' \
		"$SOURCE/fs/files/prom_family.c" >"$BATS_TEST_TMPDIR/all"
	equal "$(grep -c ^pmcfs_ "$BATS_TEST_TMPDIR/all")" "$(grep -c '"pmcfs_' "$SOURCE/fs/files/prom_family.c")"
	promtool check metrics <"$BATS_TEST_TMPDIR/all"
}

@test "the rules pass their tests" {
	need_program promtool
	promtool check config "$SOURCE/doc/service/prometheus.yml"
	promtool test rules "$SOURCE/doc/service/pmcfs.rules.test.yml"
}

@test "pmcfs.conf counts nothing as shipped, and its examples load" {
	mount_pmcfs -o "config=$SOURCE/doc/service/pmcfs.conf"
	not grep -F pmcfs.conf errors
	not metric pmcfs_slot_state
	sed -E 's/^#([a-z])/\1/; s/:pmcfs-exporter/:65534/; s/set (cycles|instructions)/set cs/' \
		"$SOURCE/doc/service/pmcfs.conf" >"$WORK/pmcfs.conf"
	mount_pmcfs -o "config=$WORK/pmcfs.conf"
	not grep -F pmcfs.conf errors
	equal "$(metric pmcfs_slot_state | wc -l)" 6
	equal "$(stat -c %a:%g metrics.prom)" 640:65534
}

@test "a bad line of the configuration is reported by number, and the rest loads" {
	printf '%s\n' '# first' 'all/ctr00 set page-faults; enable' '' 'all/ctr01 set page-fualts' \
		'all/ctr02 set cs; enable' >"$WORK/pmcfs.conf"
	mount_pmcfs -o "config=$WORK/pmcfs.conf"
	equal "$(grep -o 'pmcfs.conf:[0-9]*' "$MNT.log")" pmcfs.conf:4
	matches "$(cat errors)" 'pmcfs.conf:4: .*page-fualts'
	equal "$(cell all/stat slot state=on | paste -sd ' ')" 'ctr00 ctr02'
}
