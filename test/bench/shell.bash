#!/bin/bash
# shell.bash JOB [FILE | PERF-OPTION...]: run in a mount, prints the mean microseconds that one of
# these jobs takes bash.
set -eu

# repeat N COMMAND
repeat() {
	local start=${EPOCHREALTIME//[.,]/} i
	for ((i = 0; i < $1; i++)); do "$2"; done
	echo $(((${EPOCHREALTIME//[.,]/} - start) / $1)) >&5
}
exec 5>&1

read_around() {
	read -r before <"$file"
	read -r after <"$file"
	: $((after - before))
}

perf_around() {
	perf stat -C 0 -e page-faults -o /dev/null true
}

write_switch() {
	echo enable >&3
	echo disable >&3
}

# A redirection closes a copy of the descriptor, and each close is a request of its own.
plain_switch() {
	echo enable
	echo disable
}

open_switch() {
	echo enable >"$file"
	echo disable >"$file"
}

perf_switch() {
	echo enable >&3
	read -r _ <&4
	echo disable >&3
	read -r _ <&4
}

start_perf() {
	fifos=$(mktemp -d)
	mkfifo "$fifos/control" "$fifos/ack"
	exec 3<>"$fifos/control" 4<>"$fifos/ack"
	rm -r "$fifos"
	perf stat "$@" -D -1 --control fd:3,4 2>/dev/null >&2 &
	trap 'kill $!' EXIT
	perf_switch
}

file=${2:-}
case $1 in
read_around) repeat 200 read_around ;;
perf_around) repeat 3 perf_around ;;
write_switch) repeat 200 write_switch 3>"$file" ;;
plain_switch) repeat 200 plain_switch >"$file" ;;
open_switch) repeat 200 open_switch ;;
perf_switch) start_perf "${@:2}" && repeat 200 perf_switch ;;
*) exit 2 ;;
esac
