# Other programs read the files: perf, an XML parser and a browser.

load sampling

teardown() {
	[ -z "${SESSION:-}" ] || curl -s -X DELETE "$SESSION" >/dev/null || true
	clean_up
}

# drive PATH JSON: one WebDriver command. Prints the reply.
drive() {
	curl -sS --noproxy '*' --fail-with-body -d "$2" "$SESSION$1"
}

# browse FILE: opens it in a browser that is reached over the loopback alone.
browse() {
	local flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-sync
		--disable-background-networking --disable-component-update --no-sandbox
		'--host-resolver-rules=MAP * ~NOTFOUND' '--window-size=1000,600' "--user-data-dir=$WORK/browser")
	need_program chromium chromedriver curl jq
	HOME=$WORK TMPDIR=$WORK spawn env -C "$WORK" chromedriver --port=0 >"$WORK/driver.log"
	wait_for grep -q 'successfully on port' "$WORK/driver.log"
	SESSION=http://127.0.0.1:$(sed -n 's/.*successfully on port \([0-9]*\).*/\1/p' "$WORK/driver.log")/session
	SESSION+=/$(drive '' "$(printf '%s\n' "${flags[@]}" | jq -Rn --arg binary "$(command -v chromium)" \
		'{capabilities: {alwaysMatch: {"goog:chromeOptions": {binary: $binary, args: [inputs]}}}}')" |
		jq -r .value.sessionId)
	drive /url "{\"url\": \"file://$1\"}"
}

# act ACTION SELECTOR [KEYS]: `click` or `value`, as a person would.
act() {
	[[ $(drive /element "{\"using\": \"css selector\", \"value\": \"$2\"}") =~ \"element-[^\"]*\":\"([^\"]*) ]] ||
		fail "there is no $2" || return
	drive "/element/${BASH_REMATCH[1]}/$1" "{\"text\": \"${3:-}\"}"
}

# evaluate EXPRESSION: prints its value. It may hold no backslash.
evaluate() {
	local script=${1//[$'\n\t']/ }
	drive /execute/sync "{\"args\": [], \"script\": \"return ${script//\"/\\\"}\"}" | jq -r .value
}

# Prints the width on screen of heavy() and light(), in percent of the whole.
widths() {
	evaluate "['30', '10'].map(samples => Math.round(100 *
		document.querySelector('[data-samples=\"' + samples + '\"] rect').getBoundingClientRect().width /
		document.querySelector('.box rect').getBoundingClientRect().width)).join(' ')"
}

@test "perf script and perf report read the mount, and agree with profile" {
	need_program perf
	enter_bank
	record stack "$SUBJECT" split 2500
	equal "$(perf_folded | grep -o 'main;split.*')" "$(grep -o 'main;split.*' profile)"
	report=$(perf_reads report --stdio -n --no-children -g none --sort comm,sym 2>&1)
	not grep -i warning <<<"$report"
	matches "$report" "Samples: 10K of event '$CALL'"
	matches "$report" '75.00% +7500 +subject +\[\.\] heavy'
	matches "$report" '25.00% +2500 +subject +\[\.\] light'
}

@test "perf has the trace's times, CPUs, threads, addresses and symbols, the kernel's too" {
	need_program perf
	enter_bank
	start_workload -t 1 fault 200
	echo "pid $WORKLOAD; set page-faults,kmem:mm_page_alloc; period 1; enable" >ctl
	go
	echo disable >ctl
	ours=$(awk 'NR > 1 && $9 !~ /^\[/ { print $3 "/" $4, $2, $1, substr($6, 3), $9 }' trace | sort)
	theirs=$(perf_reads script --ns -F pid,tid,cpu,time,ip,sym |
		awk '{ print $1, substr($2, 2) + 0, substr($3, 1, length($3) - 1), $4, $5 }' | sort)
	matches "$ours" ' ffff[0-9a-f]+ .*alloc'
	equal "$(comm -23 <(echo "$ours") <(echo "$theirs"))" ''
	equal "$(perf_reads script -F event | grep -c page-faults)" "$(total samples ctr00)"
	equal "$(perf_reads script -F event | grep -c mm_page_alloc)" "$(total samples ctr01)"
}

@test "perf sees the losses and the samples after them, and opens a file without samples" {
	need_program perf
	enter_bank
	equal "$(perf_reads script 2>&1)" ''
	mkfifo "$WORK"/gate{1,2}
	# shellcheck disable=SC2016 # for the inner shell
	spawn taskset -c 0 sh -c 'for run in 1 2; do read -r _ <"$0$run"; "$1" split 1000; done' \
		"$WORK/gate" "$SUBJECT"
	echo "pid $PID; set $CALL; period 1; buffer 4K; enable" >ctl
	echo >"$WORK/gate1"
	{ echo 'buffer 1M' >ctl && echo; } >"$WORK/gate2"
	wait "$PID"
	report=$(perf_reads report --stdio -n --sort comm)
	matches "$report" "Total Lost Samples: $((4000 - 4096 / 32))\$"
	matches "$report" " $((4000 + 4096 / 32)) +subject"
}

@test "perf selects by CPU and by share of the time, and tells the time of day" {
	need_program perf
	need_cpus 2
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	before=${EPOCHREALTIME/[.,]/}
	on_cpu 0 -n early split 1
	sleep 0.5
	on_cpu 1 -n late split 2
	after=${EPOCHREALTIME/[.,]/}
	stop
	chosen() { perf_reads report --stdio -n --sort comm "$@" | awk '/^ /{ print $2, $3 }'; }
	equal "$(chosen -C 0)" '4 early'
	equal "$(chosen -C 1)" '8 late'
	equal "$(chosen --time 0%-50%)" '4 early'
	equal "$(chosen --time 50%-100%)" '8 late'
	days=$(TZ=UTC perf_reads script -F tod | date -u -f - +%s%6N)
	between "$(head -n 1 <<<"$days")" "$before" $((after - 500000))
	between "$(tail -n 1 <<<"$days")" $((before + 500000)) "$after"
}

@test "perf's header describes the machine as perf record's does, and its name to root alone" {
	need_program perf
	enter_bank
	record '' "$SUBJECT" split 1
	machine() { perf_reads report --header-only | grep -E '^# (hostname|os release|arch|nrcpus)'; }
	cpu() { perf_reads report --header-only | grep -E '^# cpu(desc|id)'; }
	ours=$(machine) our_cpu=$(cpu)
	chmod 644 perf.data
	as_user 54321 cat perf.data >"$WORK/perf.data"
	cd "$WORK"
	matches "$(machine)" '^# hostname : $'
	HOME=$WORK perf record -qN --no-bpf-event -e dummy -o perf.data true
	equal "$ours" "$(machine)"
	[ "$(uname -m)" != x86_64 ] || equal "$our_cpu" "$(cpu)"
}

@test "perf does not take another file at the same path for the program" {
	need_program perf
	enter_bank
	for program in subject{,-fixed}:-{f,-remove-destination}; do
		cp "$SUBJECTS/${program%:*}" "$SUBJECT"
		record '' "$SUBJECT" split 1
		equal "$(perf_reads script -F ip,sym | awk '{ print $2 }' | uniq | xargs)" 'heavy light'
		sleep 0.02 # a tick of the file system's clock
		cp "${program#*:}" "$SUBJECTS/impostor" "$SUBJECT"
		echo disable >ctl # any line makes the images anew
		equal "$(perf_reads script -F ip,sym | awk '{ print $2 }' | uniq)" '[unknown]'
		[[ $program != *fixed* ]] || grep -qa "$SUBJECT (deleted)" perf.data
	done
}

@test "an open file is the same in any block size, and outlives a reset" {
	enter_bank
	record stack "$SUBJECT" split 2000
	for file in profile flame.svg perf.data; do
		cp "$file" "$WORK/$file"
		equal "$(stat -c %s "$file")" "$(wc -c <"$WORK/$file")"
	done
	chmod 644 perf.data
	as_user 54321 cat perf.data >"$WORK/early"
	echo disable >ctl # any line makes the images anew
	# Another reader's copy has not been read into the page cache.
	# shellcheck disable=SC2016 # for the inner shell
	spawn exec_as_user 54321 sh -c 'exec <perf.data; mkfifo "$0"; read -r _ <"$0"; dd bs=1001' \
		"$WORK/gate" >"$WORK/late"
	wait_for test -p "$WORK/gate"
	echo reset >ctl
	as_user 54321 tee "$WORK/gate" <<<''
	wait "$PID"
	cmp "$WORK/late" "$WORK/early"
	equal "$(cat profile)" ''
}

@test "an awkward name stays text in every file" {
	need_program perf xmllint
	enter_bank
	record '' "$SUBJECT" -n "$AWKWARD" split 1
	equal "$(head -n 1 profile)" '<a&"\x3b b>;heavy 3'
	equal "$(cell trace comm | uniq)" '<a&";\x20b>'
	equal "$(perf_reads script -F comm | uniq | sed 's/^ *//; s/ *$//')" "$AWKWARD"
	equal "$(xmllint --xpath 'string((//*[@class="box"])[2]/*[3])' flame.svg)" "$AWKWARD"
	record '' "$SUBJECT" -n $']]>\n\xff\x01 ' split 1
	equal "$(head -n 1 profile)" ']]>\x0a\xff\x01 ;heavy 3'
	equal "$(traced trace)" '4 0'
	xmllint --noout flame.svg
}

@test "the picture has boxes down to 0.01%, unless that makes too many" {
	enter_bank
	record '' "$SUBJECT" rename 10000
	equal "$(grep -c 'data-samples="1"' flame.svg)" 20000
	record stack "$SUBJECT" rename 10000
	equal "$(grep -o 'data-samples="[0-9]*"' flame.svg)" 'data-samples="10000"'
}

@test "the picture zooms and searches in a browser, with nothing external" {
	enter_bank
	record stack "$SUBJECT" -n "$AWKWARD" split 10
	cp flame.svg "$WORK"
	not grep -E 'href|src=|url\(|@import' flame.svg
	browse "$WORK/flame.svg"
	equal "$(evaluate 'document.querySelectorAll(".box text")[1].textContent')" "$AWKWARD"
	equal "$(widths)" '75 25'
	act click "[data-samples='10'] rect"
	equal "$(widths)" '0 100'
	matches "$(evaluate 'document.getElementById("detail").textContent')" '^light \(10 samples, 25.00%\)$'
	act click '.box rect'
	equal "$(widths)" '75 25'
	act click '#search'
	act value '#search' 'hea.y'
	equal "$(evaluate 'document.querySelector(".match text").textContent')" heavy
	equal "$(evaluate 'document.getElementById("matched").textContent')" 'Matched 75.0%'
	act value '#search' '|main'
	equal "$(evaluate 'document.getElementById("matched").textContent')" 'Matched 100.0%'

	# A tall picture opens at its base, and keeps its header in view.
	record stack "$SUBJECT" -d 100 branch 1
	cp flame.svg "$WORK/tall.svg"
	drive /url "{\"url\": \"file://$WORK/tall.svg\"}"
	in_view() {
		evaluate "['.box rect', '#heading', '#search', '#detail'].map(selector => {
			const node = document.querySelector(selector), at = node.getBoundingClientRect();
			return document.elementFromPoint(at.right - 9, at.top + at.height / 2) === node;
		}).join(' ')"
	}
	equal "$(in_view)" 'true true true true'
	evaluate 'scrollTo(0, 300)'
	is_scrolled() { equal "$(in_view)" 'false true true true'; }
	wait_for is_scrolled
}

@test "the picture has one box for a run of nameless frames, and keeps recursion" {
	need_program strip
	enter_bank
	record stack "$SUBJECT" -d 5 branch 1
	equal "$(grep -c '<title>zero ' flame.svg)" 6
	strip -R .eh_frame -R .eh_frame_hdr -R .note.gnu.build-id -o "$WORK/bare" "$SUBJECT"
	record stack "$WORK/bare" -d 5 branch 1
	weighs '(;\[bare\]){9}$' 1
	equal "$(grep -c '<title>\[bare\] ' flame.svg)" 1
}

@test "perf puts each sample in its own file, where one mapping covers part of another" {
	need_program perf
	enter_bank
	record stack env -C "$WORK" "$SUBJECT" overlay 1
	equal "$(perf_reads script -F ip,dso | grep -oE '/(over|under)\)' | tr -d '/)' | xargs)" \
		'over under over under over'
}
