#include "gpu/card/meter.h"

#include <stdlib.h>
#include <unistd.h>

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

	if (handle->attached)
		return 0;
	if (ops->state_size && !(handle->state = allocate(ops->state_size, err)))
		return -1;
	handle->attached = true;
	if (!ops->attach || ops->attach(handle, err) == 0)
		return 0;
	meter_handle_detach(handle);
	return -1;
}

void meter_handle_detach(struct meter_handle *handle)
{
	if (handle->attached && handle->meter->ops->detach)
		handle->meter->ops->detach(handle);
	for (unsigned i = 0; i < handle->kept.fd_count; i++)
		close(handle->kept.fds[i]);
	free(handle->state);
	handle->state = NULL;
	handle->kept = (struct meter_memory){ 0 };
	handle->attached = handle->has_gap = false;
}
