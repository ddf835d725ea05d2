load ../support/pmcfs
load keyed

@test "the guide's lines run as they are written" {
	cd "$MNT"
	output=$(awk '/^```/ { code = /sh$/; next } code' "$SOURCE/doc/who.md" | HOME=$WORK dash -e)
	matches "$output" '^pmcfs_by_events_total\{.*event="page-faults".*,cgroup="[^"]+"} [1-9]'
	matches "$output" '^pmcfs_by_seconds_total\{.*event="runqueue-wait".*,cgroup="[^"]+"} [0-9]'
	matches "$output" '^pid +comm +ctr00$'
	matches "$output" '^[0-9]+ +ls +[1-9][0-9]+$'
	matches "$output" '^cat +/etc/passwd +[1-9]'
	matches "$output" '^ +[0-9,]{3,} +[0-9.]+% \|#* *\| 2048$'
	between "$(echo "$output" | awk '$1 == "dd" && NF == 2 { print $2 }')" 1500000 100000000000
	matches "$output" '^clock_nanosleep +[0-9]{9,} +1$'
	matches "$output" '^runqueue-wait hits by log2\(\.ns\):$'
	matches "$output" '^sleep;.*nanosleep.*schedule [0-9]{9}$'
	matches "$(tail -n 1 "$WORK/waits.svg")" '</svg>'
}
