# The observer effect in instructions and cycles, for machines that cannot count their own.
# shellcheck shell=dash

observe() {
	bench-observer >"$WORK/figures"
	matches "$(cat "$WORK/figures")" '^instructions for each'
	sed 's/^/# /' "$WORK/figures" >&4
}

check 'the observer effect on one emulated CPU' observe
