# Profiles weigh samples by their periods, and merge any number of stacks within their limits.

load sampling

# box NAME: the samples of the first box with that name in flame.svg.
box() {
	sed -n "s/.*data-samples=\"\([0-9]*\)\"><title>$1 (.*/\1/p" flame.svg | head -n 1
}

@test "under freq, profile and flame.svg have the shares that perf report has" {
	need_program perf
	enter_bank
	start taskset -c 0 "$SUBJECT" uneven 30000
	echo "pid $WORKLOAD; set $CALL; freq 999; enable" >ctl
	go
	stop
	samples=$(total samples)
	weighs . "$samples"
	equal "$(box all)" "$samples"
	report=$(perf_reads report --stdio -F period,sym | awk '/^ /{ print $NF, $1 }')
	all=$(awk '{ sum += $2 } END { print sum }' <<<"$report")
	equal "$(cell trace period | awk '{ sum += $1 } END { print sum }')" "$all"
	for name in heavy light; do
		due=$(($(awk -v name=$name '$1 == name { print $2 }' <<<"$report") * samples / all))
		between "$(weight ";$name\$")" "$due" $((due + 1))
		equal "$(box $name)" "$(weight ";$name\$")"
	done
	# Counting samples would have been far off.
	between "$(cell trace symbol | grep -c heavy)" 0 $(($(weight ';heavy$') * 3 / 4))
	matches "$(cat flame.svg)" ">$samples samples, weighted by period"
}

@test "runs with different periods add up by their events, in each slot by itself" {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL,$CALL; period 1; enable" >ctl
	on_cpu 0 -n fine split 100
	echo 'period 10' >ctr00ctl
	on_cpu 0 -n coarse split 100
	stop
	equal "$(cell trace period slot=ctr00 | uniq -c | xargs)" '400 1 40 10'
	equal "$(sed 's/;\[\(ctr..\)[^;]*;/ \1 /' profile)" "$(printf '%s\n' \
		'coarse ctr00 '{'heavy 165','light 55'} 'coarse ctr01 '{'heavy 300','light 100'} \
		'fine ctr00 '{'heavy 165','light 55'} 'fine ctr01 '{'heavy 300','light 100'})"
}

@test "shares that are not whole samples still add up, and a share of 0 has no line" {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	on_cpu 0 rename 7
	echo 'period 4' >ctl
	on_cpu 0 split 4
	stop
	weighs . 11
	# Each of the 23 events is 11/23 of a sample.
	between "$(weight '^[0-6];')" 3 4
	between "$(weight '^subject;heavy')" 5 6
	not grep ' 0$' profile
}

@test "a clock's period is the one that the kernel raised it to" {
	enter_bank
	start "$SUBJECT" spin 100000
	echo "pid $WORKLOAD; set task-clock; period 1000; enable" >ctl
	go
	echo disable >ctl
	equal "$(cell trace period | grep -vx - | uniq)" 10000
	between $(($(total samples) * 10000)) 1 $(($(total count) + 20000))
}

@test "a thread that is named [lost] is not taken for the losses" {
	enter_bank
	record 'buffer 4K' taskset -c 0 "$SUBJECT" -n '[lost]' split 100
	equal "$(cat profile)" $'[lost];heavy 128\n[lost] 272'
	equal "$(box '\[lost\]')" 128
}

@test "stacks that branch and end anywhere fold as perf's do" {
	need_program perf
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; stack; enable" >ctl
	for depth in 9 3 12 0 9; do on_cpu 0 -d "$depth" branch 300; done
	echo nostack >ctl
	on_cpu 0 split 1
	stop
	equal "$(sed 's/.*;main;/main;/' profile | grep ^main | sort)" \
		"$(perf_folded | sed 's/.*;main;/main;/' | grep ^main | sort)"
	weighs . 1504
	sed 's/ [0-9]*$//' profile | tr ';' '\1' | LC_ALL=C sort -cu
}

@test "a user's full buffer of stacks that all differ fits in their quota" {
	enter_bank
	chmod 644 profile flame.svg
	record stack taskset -c 0 "$SUBJECT" -d 30 branch 60000
	between "$(total lost)" 1 30000
	as_user 54321 cat profile >"$WORK/profile"
	equal "$(wc -l <"$WORK/profile")" $(($(total samples) + 1))
	matches "$(as_user 54321 cat flame.svg | tail -n 1)" '</svg>'
}

@test "a profile with too many different frames is refused, and perf.data is not" {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; buffer 64M; set $CALL; period 1; stack; enable" >ctl
	# Some may be lost. The names make each part's stacks differ from their start.
	for part in $(seq 40); do
		[ "$(total samples)" -lt 42000 ] || break
		on_cpu 0 -n "part$part" -d 120 branch 3500
	done
	stop
	run -1 cat profile
	matches "$(tail -n 1 "$MNT/errors")" 'E2BIG.*over 4194304 different frames'
	equal "$(head -c 8 perf.data)" PERFILE2
}

@test "a profile that would pass a user's quota is refused to them alone" {
	enter_bank
	chmod 644 profile
	make_cgroup
	echo "cgroup $CGROUP_NAME; buffer 256M; set $CALL; period 1; stack; enable" >ctl
	# Each stack differs, and takes 80 bytes of the tree at the least.
	enough=$(($(awk '$1 == "quota_profile_bytes" { print $2 }' "$MNT/info") / 80))
	for part in $(seq 40); do
		[ "$(total samples)" -lt "$enough" ] || break
		on_cpu 0 -n "part$part" -d 16 branch 65536
	done
	stop
	run -1 as_user 54321 cat profile
	matches "$output" 'quota exceeded'
	equal "$(grep -c '^part.* 1$' profile)" "$(total samples)"
}
