#include "gpu/card/meter.h"

#include <stdlib.h>

struct meter meter_from_def(const struct meter_def *def)
{
	return (struct meter){ .description = def->description,
			       .ops = def->ops,
			       .quantity = def->quantity,
			       .factor = def->factor };
}

int meter_handle_attach(struct meter_handle *handle, struct error *err)
{
	const struct meter_ops *ops = handle->meter->ops;

	if (handle->state || !ops->state_size)
		return 0;
	handle->state = calloc(1, ops->state_size);
	if (!handle->state)
		return fail_memory(err);
	if (!ops->attach || ops->attach(handle, err) == 0)
		return 0;
	meter_handle_detach(handle);
	return -1;
}

void meter_handle_detach(struct meter_handle *handle)
{
	if (handle->state && handle->meter->ops->detach)
		handle->meter->ops->detach(handle);
	free(handle->state);
	handle->state = NULL;
}
