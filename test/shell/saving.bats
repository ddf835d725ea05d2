#!/usr/bin/env bats
# The root ctl as a stored format. format-1.conf is frozen: every later version must load it.

load shell

SAMPLE=$BATS_TEST_DIRNAME/format-1.conf

@test "the frozen sample of format 1 loads, means what it did, and is saved as it was" {
	mount_pmcfs -o "config=$SAMPLE"
	equal "$(cat errors)" ''
	diff <(commands "$SAMPLE") <(commands ctl)
	equal "$(head -n 1 ctl)" "$(head -n 1 "$SAMPLE")"

	cell_is page-faults core0000/stat event slot=ctr00 state=on levels=user
	cell_is 'task switch' core0000/stat event slot=ctr15 state=off levels=os
	cell_is 0 bank/pinned/percpu cpu slot=ctr00
	cell_is offline bank/web@1.service/stat state slot=ctr00
	equal "$(stat -c '%a %u:%g' bank core0000/ctr00 all/stat bank/alice bank/alice/ctr03)" \
		"$(printf '%s\n' '1777 0:0' '644 0:0' '640 0:61100' '755 61001:61001' '600 61001:61001')"
}

@test "saving, remounting and loading gives the same text back, and counts" {
	mount_pmcfs
	make_cgroup
	local odd=$'odd "name"; #1 \\ caf\xc3\xa9\t.'
	mkdir "$CGROUP/$odd"
	make_bank odd "cgroup \"$CGROUP_NAME/${odd//[\"\\]/\\&}\""
	echo "set $CALLS; filter pid == 0 || comm == \"a;b#c\"; enable" >bank/odd/ctl
	make_bank many 'cpus all; interval 1500us; buffer 12K; preset default; enable'
	echo enable >core0000/ctr05ctl
	chmod 1777 bank
	as_user 61001 mkdir bank/alice
	chmod 604 bank/many/report info
	chown 61002:61100 bank/many/ctr02ctl
	cat ctl >"$WORK/saved"
	find . -printf '%p %m %U %G\n' | sort >"$WORK/tree"
	unmount_pmcfs

	mount_pmcfs -o "config=$WORK/saved"
	equal "$(cat errors)" ''
	diff "$WORK/saved" ctl
	find . -printf '%p %m %U %G\n' | sort | diff "$WORK/tree" -
	in_cgroup "$CGROUP/$odd" workload getpgid 12
	count_is bank/odd/ctr00 12
}

@test "what an editor adds changes nothing, at mount or written to ctl" {
	local edit
	for edit in 's/$/\r/' '1s/^/\xef\xbb\xbf/' G 's/$/ \t /' '1d; 2s/^/\xef\xbb\xbf/; s/$/ \r\n\r/'; do
		make_work
		sed "$edit" "$SAMPLE" | head -c -1 >"$WORK/edited"
		mount_pmcfs -o "config=$WORK/edited"
		diff <(commands "$SAMPLE") <(commands ctl)
		equal "$(cat errors)" ''
		unmount_pmcfs
	done
	mount_pmcfs
	cat "$WORK/edited" >ctl
	diff <(commands "$SAMPLE") <(commands ctl)
}

@test "loading the same text again changes nothing" {
	mount_pmcfs -o "config=$SAMPLE"
	cat "$SAMPLE" >ctl
	diff <(commands "$SAMPLE") <(commands ctl)
}

@test "counts, process banks and clones are not saved" {
	mount_pmcfs
	local name before
	echo 'set cs' >all/ctr00ctl
	before=$(cat ctl)
	echo 987654 >all/ctr00
	make_bank process 'pid self; set cs; enable'
	chmod 644 bank/process/ctr00
	exec 4<>bank/clone
	read -r name <&4
	echo 'cpus all; set cs; enable' >"bank/$name/ctl"
	equal "$(cat ctl)" "$before"
}

@test "a line that fails at mount is reported with its number, and the rest loads" {
	make_work
	printf '%s\n' '# mine' 'all/ctr00 set cs' 'all/ctr01 set nonesuch' '' 'core9999/ctr00 enable' \
		"#$(repeated x 5000) enable" 'all/ctr02 set faults' >"$WORK/config"
	mount_pmcfs -o "config=$WORK/config"
	cell_is $'cs\nfaults' stat event
	matches "$(cat "$MNT.log")" 'config:3.*nonesuch'
	matches "$(cat "$MNT.log")" 'config:5.*core9999'
	matches "$(cat "$MNT.log")" 'config:6.*4096'
	equal "$(wc -l <errors)" 3
}

@test "each config= loads in order, and a directory stands for its *.conf" {
	make_work
	mkdir "$WORK"/{conf.d,empty,unused}
	printf 'bank/a mkdir\nbank/a set cs' >"$WORK/first"
	echo 'bank/a/ctr01 set migrations' >"$WORK/conf.d/20-b.conf"
	printf '%s\n' 'bank/a/ctr01 set faults' 'bank/a/ctr02 set faults' oops >"$WORK/conf.d/10-a.conf"
	echo 'bank/a/ctr03 set cs' | tee "$WORK"/conf.d/{.hidden.conf,30-c.conf.bak}
	echo 'bank/a/ctr02 set task-clock' >"$WORK/last"
	mount_pmcfs -o "config=$WORK/first,config=$WORK/conf.d" -o "config=$WORK/empty,config=$WORK/last"
	cell_is $'cs\nmigrations\ntask-clock' stat event
	matches "$(cat errors)" 'conf.d/10-a.conf:3: .*oops'
	equal "$(wc -l <errors)" 1

	ln -s absent "$WORK/conf.d/40-d.conf"
	fails_with 40-d.conf pmcfs -o "config=$WORK/conf.d,config=$WORK/first" "$WORK/unused"
	truncate -s 33M "$WORK/first"
	fails_with '64 MiB' pmcfs -o "config=$WORK/first,config=$WORK/first" "$WORK/unused"
	not is_mounted "$WORK/unused"
}

@test "a user's saved bank gains no privilege by being loaded" {
	mount_pmcfs
	make_cgroup
	chmod 1777 bank
	mkdir "$CGROUP/web"
	chown 61001 "$CGROUP/web/cgroup.procs"
	as_user 61001 mkdir bank/alice
	echo "cgroup $CGROUP_NAME/web; set $CALLS; enable" | as_user 61001 put bank/alice/ctl
	cat ctl >"$WORK/saved"
	unmount_pmcfs

	chown 0 "$CGROUP/web/cgroup.procs"
	mount_pmcfs -o "config=$WORK/saved"
	in_cgroup "$CGROUP/web" workload getpgid 12
	count_is bank/alice/ctr00 0
}

@test "a cgroup named through a link is saved by its own path" {
	mount_pmcfs
	make_cgroup
	ln -s "$CGROUP" "$WORK/link"
	make_bank web "cgroup $WORK/link"
	matches "$(cat ctl)" "^bank/web cgroup $CGROUP_NAME\$"
}

@test "a cgroup whose own path would break a saved line is refused" {
	mount_pmcfs
	make_cgroup
	mkdir "$CGROUP/"$'a\rb' bank/web
	ln -s "$CGROUP/"$'a\rb' "$WORK/link"
	refuses EINVAL bank/web/ctl "cgroup $WORK/link"
}

@test "names that are refused when typed still load from a saved configuration, with a warning" {
	local names=('sched:sched_s*' 'software/config=2,no-inherit/' 'software/config=2,config=2/') slot
	make_work
	echo '# pmcfs configuration, format 1' >"$WORK/a.conf"
	for slot in 0 1 2; do
		echo "all/ctr0$slot clear; set ${names[slot]}; enable" >>"$WORK/a.conf"
	done
	echo "all/ctr03 set ${names[0]}" >"$WORK/b.conf"
	mount_pmcfs -o "config=$WORK/a.conf,config=$WORK/b.conf"
	sleep 0.1
	cell_is "$(printf '%s\n' "${names[@]}")" all/stat event state=on
	between "$(cell all/stat count slot=ctr00 unit=-)" 1 1000000
	equal "$(grep -c '^#' all/ctl)" 3
	matches "$(cat errors)" 'b.conf:1: .*nanoseconds'
	echo clear >all/ctl
	cat "$WORK/a.conf" >ctl
	equal "$(cell all/stat slot | wc -l)" 3
	refuses EINVAL ctl "all/ctr03 set ${names[0]}" nanoseconds
}
