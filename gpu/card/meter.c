#include "gpu/card/meter.h"

#include <stdlib.h>

int tap_attach(struct tap *tap, struct error *err)
{
	const struct meter_ops *ops = tap->meter->ops;

	if (tap->state || !ops->attach)
		return 0;
	tap->state = calloc(1, ops->state_size);
	if (!tap->state)
		return fail_memory(err);
	if (ops->attach(tap, err) == 0)
		return 0;
	tap_detach(tap);
	return -1;
}

void tap_detach(struct tap *tap)
{
	if (tap->state && tap->meter->ops->detach)
		tap->meter->ops->detach(tap);
	free(tap->state);
	tap->state = NULL;
}
