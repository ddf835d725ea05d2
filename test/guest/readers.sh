# busybox's ways of reading, on a kernel that serves splice and sendfile without the page cache.
# shellcheck shell=dash

# same_as_copy FILE...
same_as_copy() {
	local file way
	for file; do
		dd if="$file" of="$WORK/copy" 2>/dev/null
		[ -s "$WORK/copy" ]
		cp "$file" "$WORK/copied"
		cmp "$WORK/copied" "$WORK/copy"
		for way in cat 'wc -c' 'head -n 2' 'tail -n 1' 'tail -c 3' 'tail -c 5000'; do
			$way <"$WORK/copy" >"$WORK/expected"
			$way <"$file" >"$WORK/got" &
			$way <"$file" | cmp - "$WORK/expected" || fail "$way differs on $file"
			wait $!
			cmp "$WORK/got" "$WORK/expected"
		done
	done
}

live_files() {
	seq 100 | sed 's|.*|bank/b& mkdir; cpus 0; set cs|' >ctl
	echo 0x3039 >bank/b1/ctr00
	equal "$(cat bank/b1/ctr00)" 0x3039
	equal "$(stat -c %s stat)" 0
	same_as_copy bank/b1/ctr00 bank/b1/ctr00ctl bank/b1/ctl ctl stat info
}

streams_and_images() {
	mkdir bank/a
	sh -c 'echo "pid self; set page-faults; period 1; alarm 1; enable" >bank/a/ctl
		workload fault 300'
	echo disable >bank/a/ctl
	equal "$(stat -c %s bank/a/perf.data)" 4096
	same_as_copy bank/a/wait bank/a/trace bank/a/profile bank/a/flame.svg bank/a/perf.data
	equal "$(stat -c %s bank/a/perf.data)" "$(wc -c <"$WORK/copy")"
}

check 'counts, tables and descriptions read as their copies do' live_files
check 'so do streams and images' streams_and_images
