#!/usr/bin/env bats
# pmcfs-exporter, on the loopback of a network namespace that the test makes.

load service

serve() {
	make_host
	mount_pmcfs -o gid=65534
	start_pmcfs_exporter "$HOST" "$@" "$MNT"
}

# status PATH [CURL_OPTION]...: prints the HTTP status, and leaves the body in $WORK/body.
status() {
	on "$HOST" curl -qs --noproxy '*' --path-as-is --max-time 20 -o "$WORK/body" \
		-w '%{http_code}\n' "${@:2}" "http://127.0.0.1:9774$1"
}

status_is() {
	equal "$(status "${@:2}")" "$1"
}

threads() {
	awk '$1 == "Threads:" { print $2 }' "/proc/$EXPORTER/status"
}

teardown() {
	[ -z "${DAEMON:-}" ] || kill -CONT "$DAEMON" 2>/dev/null || true
	local problems
	problems=$(grep -hE -A 20 'Sanitizer|runtime error:' "${WORK:-/nonexistent}"/exporter-*.log) || true
	clean_up
	equal "$problems" ''
}

@test "/metrics has fresh and exact counts, on loopback alone, and connections are kept alive" {
	serve
	matches "$(on "$HOST" ss -Hltn)" ' 127\.0\.0\.1:9774 '
	echo "set $CALLS; enable" >core0000/ctl
	workload -c 0 getsid 1234
	status_is 200 /metrics
	matches "$(cat "$WORK/body")" '^pmcfs_events_total.* 1234$'
	workload -c 0 getsid 1
	run -0 status /metrics -D - -w '%{num_connects}\n' http://127.0.0.1:9774/metrics?x
	matches "$output" '^pmcfs_events_total.* 1235$'
	matches "$output" '^Content-Type: text/plain; version=0.0.4'
	equal "${lines[-1]}" 0
	status_is 200 /metrics --head
	seq -f 'bank/b%g mkdir; cpus 0; set cs,cs,cs' 200 >ctl
	status_is 200 /metrics
	between "$(wc -c <"$WORK/body")" 130000 1000000
	diff <(grep -v ^pmcfs_daemon_ metrics.prom | grep -v core0000) \
		<(grep -v ^pmcfs_daemon_ "$WORK/body" | grep -v core0000)
	chmod 600 metrics.prom
	status_is 403 /metrics
}

@test "a profile is served once it is lent" {
	serve
	mkdir bank/web@1
	echo "cpus 0; set $CALLS; period 1; enable" >bank/web@1/ctl
	workload -c 0 getsid 50
	echo disable >bank/web@1/ctl
	status_is 403 /debug/pprof/bank/web@1
	echo 'bank/web@1/profile.pb.gz chown root:65534; chmod 640' >ctl
	status_is 200 /debug/pprof/web%401
	status_is 200 '/debug/pprof/bank/web@1?seconds=1'
	as_user 65534 cat bank/web@1/profile.pb.gz | cmp - "$WORK/body"
	gzip -dc <"$WORK/body" | grep -aq sys_enter_getsid
	status_is 403 /debug/pprof/all
	status_is 404 /debug/pprof/absent
}

@test "nothing else is served" {
	local path
	serve
	echo private >"$WORK/profile.pb.gz"
	for path in / /info /metrics/ /metrics.prom /metrics%00 /debug/pprof /debug/pprof/{,.,..,%2e%2e} \
		/debug/pprof/{bank,bank/,bank/..,bank/clone,info,all/stat,all%00,../info,all/../..} \
		"/debug/pprof/$WORK" "/debug/pprof/$(printf %0300d 0)"; do
		status_is 404 "$path" || fail "for $path"
	done
	status_is 405 /metrics -d enable
	not status /metrics -X GET -d enable
	status_is 431 /metrics -H "Long: $(printf %020000d 0)"
	status_is 414 "/metrics?$(printf %020000d 0)"
	status_is 200 /metrics
}

@test "a stopped, dead or absent daemon gives 503, and a new one is found" {
	local before clients=()
	serve --timeout 1
	# The exporter listens before it has started its threads, and answers only after.
	status_is 200 /metrics
	before=$(threads)
	cd "$WORK"
	kill -STOP "$DAEMON"
	for _ in 1 2 3 4 5; do
		status_is 503 /metrics 3>&- &
		clients+=($!)
	done
	status_is 503 /debug/pprof/all
	for PID in "${clients[@]}"; do wait "$PID"; done
	equal "$(threads)" "$before"
	kill -CONT "$DAEMON"
	status_is 200 /metrics

	crash_pmcfs
	status_is 503 /metrics
	umount --lazy --no-canonicalize "$MNT"
	status_is 503 /metrics
	status_is 503 /debug/pprof/all
	pmcfs -f -o gid=65534 "$MNT" >"$MNT.log" 2>&1 3>&- &
	# shellcheck disable=SC2034 # for clean_up
	DAEMONS["$MNT"]=$!
	wait_for status_is 200 /metrics
}

@test "past 64 connections a client waits, until those that never finish a request are dropped" {
	need_program python3
	serve --timeout 1
	on "$HOST" python3 - <<-'EOF'
		import select, socket, time
		start = time.monotonic()
		slow = [socket.create_connection(("127.0.0.1", 9774)) for _ in range(64)]
		last = socket.create_connection(("127.0.0.1", 9774))
		last.send(b"GET /metrics HTTP/1.0\r\n\r\n")
		while not select.select([last], [], [], 0.1)[0]:
		    assert time.monotonic() < start + 20
		    for client in slow:
		        try:
		            client.send(b"G")
		        except OSError:
		            pass
		assert time.monotonic() >= start + 1
		assert b" 200 " in last.recv(100)
	EOF
}

@test "bad arguments are explained" {
	local address
	serve
	for address in 9774 localhost:9774 127.0.0.1:65536 127.0.0.1: :9774 '[:1'; do
		run -1 on "$HOST" pmcfs-exporter --listen "$address" "$MNT"
		matches "$output" 'numeric address and a port'
	done
	run -1 on "$HOST" pmcfs-exporter --timeout 0 "$MNT"
	matches "$output" 'from 1 to 3600'
	run -1 on "$HOST" pmcfs-exporter
	matches "$output" 'name the directory'
	run -1 on "$HOST" pmcfs-exporter "$MNT"
	matches "$output" 'cannot listen on 127.0.0.1:9774: Address already in use'
}
