# baseline, nobaseline and diff.svg.

load sampling

ALICE=54321

# title NAME [FILE]: the figures of each box with that name, a line each.
title() {
	sed -n "s/.*<title>$1 (\(.*\))<\/title>.*/\1/p" "${2:-diff.svg}"
}

# hue NAME: red, blue or grey, for the first box with that name.
hue() {
	local fill
	fill=$(sed -n "s/.*<title>$1 (.*fill=\"#\(......\)\".*/\1/p" diff.svg | head -n 1)
	if ((0x${fill:0:2} > 0x${fill:4})); then
		echo red
	elif ((0x${fill:0:2} < 0x${fill:4})); then
		echo blue
	else
		echo grey
	fi
}

# Enters bank/b, which samples the test's cgroup with stacks.
sample_cgroup() {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; stack; enable" >ctl
}

@test "boxes are coloured by their change in share, and stacks that have gone stand beside them" {
	need_program xmllint
	sample_cgroup
	on_cpu 0 split 20
	on_cpu 0 -d 0 branch 20
	echo 'baseline .; reset' >ctl
	on_cpu 0 split 100
	on_cpu 0 mangled 200
	xmllint --noout diff.svg
	equal "$(title heavy)" '300 samples, 30.00%; baseline 60.00%, -30.00'
	equal "$(title mangled)" '600 samples, 60.00%; baseline 0.00%, +60.00'
	equal "$(title all)" '1000 samples, 100.00%; baseline 100.00%, +0.00'
	equal "$(title branch)" 'in stacks that only the baseline has: 20.00% of it'
	equal "$(hue heavy) $(hue mangled) $(hue main) $(hue branch)" 'blue red grey blue'
	matches "$(cat diff.svg)" 'data-start="1000" data-samples="200"><title>\[gone\] '
	matches "$(cat diff.svg)" ">Baseline bank/b: $CALL, 100 samples<"
	equal "$(stat -c %a diff.svg)" 600
}

@test "a baseline weighs by period, and outlives its bank and its program" {
	sample_cgroup
	on_cpu 0 mangled 100
	echo 'period 10' >ctl
	on_cpu 0 split 25
	mkdir ../after
	echo 'baseline bank/b/' >../after/ctl
	cd ../after
	rmdir ../b
	cp "$SUBJECTS/impostor" "$SUBJECT"
	equal "$(title mangled)" 'in stacks that only the baseline has: 75.00% of it'
	record stack "$SUBJECT" split 1
	equal "$(title split | head -n 1)" '4 samples, 100.00%; baseline 25.00%, +75.00'
	matches "$(title heavy)" 'only the baseline'
	equal "$(hue wrong)" red
}

@test "slots are compared by their events" {
	sample_cgroup
	on_cpu 0 split 10
	echo "baseline .; set faults:u,$CALL; period 1; stack" >ctl
	on_cpu 0 split 50
	matches "$(title '\[ctr01 [^]]*\]')" '^200 samples, .*, \+0.00$'
	matches "$(title '\[ctr00 [^]]*\]')" '; baseline 0.00%'
	not grep -F '[gone]' diff.svg
}

@test "without a baseline, or with an empty one, the picture says so and compares nothing" {
	enter_bank
	record '' "$SUBJECT" split 1
	matches "$(cat diff.svg)" 'There is no baseline'
	echo 'baseline all' >ctl
	matches "$(cat diff.svg)" 'baseline has no samples'
	matches "$(cat ctl)" '^# the baseline has no samples'
	equal "$(title heavy) $(hue heavy)" '3 samples, 75.00% grey'
	echo 'baseline .' >ctl
	matches "$(title heavy)" 'baseline 75.00%'
	echo nobaseline >ctl
	matches "$(cat diff.svg)" 'There is no baseline'
}

@test "a refused line keeps the baseline" {
	enter_bank
	record '' "$SUBJECT" split 1
	echo 'baseline .' >ctl
	refuses ENOENT ctl 'baseline b' 'no bank b; .*bank/NAME'
	refuses ENOENT ctl 'baseline bank' 'no bank bank'
	refuses ENOENT ctl "baseline $(printf '%0900d' 0)" 'no bank 000'
	refuses EINVAL ctl baseline 'needs an argument'
	refuses EINVAL ctr00ctl 'baseline all' 'whole bank'
	refuses EINVAL ctl 'nobaseline; name -' 'another meaning'
	refuses EINVAL ctl 'baseline all; name -' 'another meaning'
	matches "$(cat ctl)" '^baseline bank/b$'
	matches "$(title heavy)" 'baseline 75.00%'
}

@test "a baseline's address is saved with its writer, and loads even if its bank has gone" {
	enter_bank
	cd "$MNT"
	chmod 1777 bank
	as_user $ALICE mkdir bank/{first,second}
	as_user $ALICE put bank/first/ctl <<<'baseline bank/second'
	echo 'baseline bank/b' >all/ctl
	rmdir bank/b
	cat ctl >"$WORK/saved"
	matches "$(cat ctl)" "^bank/first as $ALICE:$ALICE; baseline bank/second\$"
	mount_pmcfs -o "config=$WORK/saved"
	equal "$(cat errors)" ''
	diff "$WORK/saved" ctl
}

@test "a user needs to be able to read the profile, and sees no name of another's baseline" {
	enter_bank
	start_workload -u root fault 20 # a copy that every user may read names from
	echo "pid $WORKLOAD; set kmem:mm_page_alloc; period 1; stack; enable" >ctl
	go
	stop
	chmod 1777 ..
	as_user $ALICE mkdir ../own
	takes() { as_user $ALICE put ../own/ctl <<<'baseline bank/b'; }
	equal "$(takes || true)" EACCES
	chmod 644 profile diff.svg
	chmod 700 .
	equal "$(takes || true)" EACCES
	chmod 755 .
	takes
	as_user $ALICE cat ../own/diff.svg >"$WORK/seen"
	matches "$(title '\[kernel\]' "$WORK/seen")" 'only the baseline'
	not grep handle_mm_fault "$WORK/seen" ../own/diff.svg

	echo 'baseline .' >ctl
	matches "$(title handle_mm_fault)" '\+0.00$'
	as_user $ALICE cat diff.svg >"$WORK/seen"
	equal "$(title '\[kernel\]' "$WORK/seen" | sed 's/.*, //' | uniq)" +0.00
	echo reset >ctl
	matches "$(title handle_mm_fault)" 'only the baseline'
	equal "$(as_user $ALICE grep -o '<title>[^ ]*' diff.svg | xargs)" '<title>all <title>[gone]'
}

@test "baselines count against their writer's quota until they are dropped" {
	enter_bank
	record stack taskset -c 0 "$SUBJECT" -d 40 branch 30000
	chmod 644 profile
	chmod 1777 ..
	takes() { as_user $ALICE put "../own$1/ctl" <<<'baseline bank/b'; }
	for n in $(seq 20); do
		as_user $ALICE mkdir "../own$n"
		takes "$n" >/dev/null || break
	done
	matches "$(tail -n 1 "$MNT/errors")" 'EDQUOT.*baseline_bytes'
	echo nobaseline >../own1/ctl
	takes "$n"
	not takes 1
	rmdir ../own2
	wait_for takes 1
}
