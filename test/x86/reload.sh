# reload where hardware counters run out. Zen 3 has six.
# shellcheck shell=dash

CONF=/tmp/reload.conf
FOUR=branches,branches,branches,branches
# shellcheck disable=SC2034 # for check
MOUNT_OPTIONS="-o config=$CONF"
: >$CONF

# configure LINE...
configure() {
	printf '%s\n' "$@" >$CONF
}

hands_over() {
	configure "bank/a mkdir; cpus 0; set $FOUR; enable"
	echo reload >ctl
	configure "all set $FOUR; enable"
	echo reload >ctl
	configure "core0000 set $FOUR; enable" 'all set branches; enable'
	echo reload >ctl
	workload spin 1000000
	equal "$(cell stat state | uniq -c | xargs)" '5 on'
	equal "$(cell stat coverage | sort -u)" 1.000
	configure ''
}
check 'a bank gets the counters that a removed or a changed one gives up' hands_over

is_undone() {
	local before counted
	configure 'all set instructions; enable'
	echo reload >ctl
	before=$(cat ctl)
	workload spin 1000000
	counted=$(count all/ctr00)
	configure 'all set instructions; enable' "bank/a mkdir; cpus 0; set $FOUR; enable" \
		"bank/b mkdir; cpus 0; set $FOUR; enable"
	refuses EBUSY ctl reload bank/b
	equal "$(cat ctl)" "$before"
	between "$(count all/ctr00)" "$counted" $((1 << 40))
	cell_is 1.000 all/stat coverage
	echo "set $FOUR; enable" >core0000/ctl
}
check 'a reload that needs too many counters is undone, and frees those that it took' is_undone
