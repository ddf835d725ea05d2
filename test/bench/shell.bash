#!/bin/bash
# shell.bash JOB [FILE | PERF-OPTION...]: prints the mean microseconds that a job takes bash.
set -eu

# repeat N COMMAND: the first call, which looks the file up, is not timed.
repeat() {
	"$2"
	local start=${EPOCHREALTIME//[.,]/} i
	for ((i = 0; i < $1; i++)); do "$2"; done
	echo "$(((${EPOCHREALTIME//[.,]/} - start) * 1000 / $1))e-3" >&5
}
exec 5>&1

read_one() {
	read -r a0 <"$file"
	read -r a1 <"$file"
	((total += a1 - a0, 1))
}

read_four() {
	read -r a0 b0 c0 d0 <"$file"
	read -r a1 b1 c1 d1 <"$file"
	((total += a1 - a0 + b1 - b0 + c1 - c0 + d1 - d0, 1))
}

perf_around() {
	perf stat "${options[@]}" -o /dev/null true
}

plain_switch() {
	echo enable
	echo disable
}

# A redirection closes a copy of the descriptor, and each close is a request of its own.
write_switch() {
	echo enable >&3
	echo disable >&3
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
	perf stat "${options[@]}" -D -1 --control fd:3,4 2>/dev/null >&2 &
	trap 'kill $! && wait' EXIT
}

total=0 file=$2 options=("${@:2}")
case $1 in
read_one | read_four | open_switch) repeat 50 "$1" ;;
plain_switch) repeat 50 plain_switch >"$file" ;;
write_switch) repeat 50 write_switch 3>"$file" ;;
perf_around) repeat 1 perf_around ;;
perf_switch) start_perf && repeat 50 perf_switch ;;
*) exit 2 ;;
esac
