# hot, against a known workload and perf report.

load sampling

@test "hot has each function's own and total share, hottest first" {
	enter_bank
	record stack "$SUBJECT" split 100
	equal "$(head -n 3 hot | xargs)" \
		"self total samples file symbol 75.00 75.00 300 $SUBJECT heavy 25.00 25.00 100 $SUBJECT light"
	cell_is 100.00 hot total symbol=main self=0.00 samples=0
	matches "$(cell hot file)" '/libc\.so'
	equal "$(head -n 1 hot.json)" \
		"{\"self\":75.00,\"total\":75.00,\"samples\":300,\"file\":\"$SUBJECT\",\"symbol\":\"heavy\"}"
	equal "$(sed -n 2p hot.csv)" "75.00,75.00,300,$SUBJECT,heavy"$'\r'
	equal "$(stat -c %a hot hot.json hot.csv | xargs)" '600 600 600'
}

@test "under freq and with recursion, hot has the shares and samples that perf report has" {
	need_program perf
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; freq 999; stack; enable" >ctl
	on_cpu 0 uneven 10000
	on_cpu 0 -d 8 branch 10000
	stop
	perf_reads report --stdio --children -n -g none --sort sym | tr -d % >"$WORK/perf"
	for name in heavy light uneven zero one; do
		read -r total self samples <<<"$(awk -v name=$name '$NF == name { print $1, $2, $3 }' "$WORK/perf")"
		cell_is "$samples" hot samples symbol=$name
		# perf rounds a tie to even.
		between $((10#$(cell hot self symbol=$name | tr -d .) - 10#${self/./})) 0 1
		between $((10#$(cell hot total symbol=$name | tr -d .) - 10#${total/./})) 0 1
	done
}

@test "namesakes in different files, and different slots, have rows of their own" {
	enter_bank
	make_cgroup
	cp "$SUBJECT" "$WORK/a b"
	echo "cgroup $CGROUP_NAME; set $CALL,$CALL; period 1; enable" >ctl
	on_cpu 0 split 30
	echo disable >ctr01ctl
	SUBJECT="$WORK/a b" on_cpu 0 split 20
	stop
	equal "$(grep heavy hot | tr -s ' ')" "$(printf '%s heavy\n' "ctr00 45.00 45.00 90 $SUBJECT" \
		"ctr00 30.00 30.00 60 $WORK/a\\x20b" "ctr01 75.00 75.00 90 $SUBJECT")"
}

@test "lost samples are a last row with no share, and no samples are a header" {
	enter_bank
	equal "$(xargs <hot):$(cat hot.json)" 'self total samples file symbol:'
	record 'buffer 4K' taskset -c 0 "$SUBJECT" split 100
	equal "$(tail -n 2 hot | xargs)" "100.00 100.00 128 $SUBJECT heavy - - 272 - [lost]"
}
