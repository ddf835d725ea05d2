#include "pmc/bank/dry_run.h"

#include <limits.h>

static int start_nothing(struct counter *counter, struct error *err)
{
	(void)counter;
	(void)err;
	return 0;
}

static void stop_nothing(struct counter *counter)
{
	(void)counter;
}

static int read_zero(struct counter *counter, int cpu, struct reading *reading, struct error *err)
{
	(void)counter;
	(void)cpu;
	(void)err;
	*reading = (struct reading){ .state = STATE_ON };
	return 0;
}

static void free_counter(struct counter *counter)
{
	free(counter);
}

static const struct counter_ops idle_ops = {
	.start = start_nothing, .stop = stop_nothing, .read = read_zero, .close = free_counter
};

struct counter *dry_run_open(struct source *source, const struct counter_spec *spec,
			     struct error *err)
{
	struct counter_spec unlimited = *spec;
	struct counter *counter;

	/* The user may already be charged for this very counter, in the bank that is in use. */
	unlimited.max_descriptors = UINT_MAX;
	if (spec->target->kind != TARGET_DEVICE) {
		/* That bank may also hold the breakpoint registers, which are taken at the open. */
		if ((counter = source->ops->open(source, &unlimited, err)))
			counter->ops->close(counter);
		else if (err->code != EBUSY)
			return NULL;
	}
	if ((counter = allocate(sizeof(*counter), err)))
		*counter = (struct counter){ .ops = &idle_ops, .is_software = true };
	return counter;
}
