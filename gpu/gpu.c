#include "gpu/gpu.h"

int gpus_discover(const struct gpu_options *options, struct error *err)
{
	(void)options;
	(void)err;
	return 0;
}

struct source *gpu_source(unsigned index)
{
	(void)index;
	return NULL;
}

void gpus_finish(void)
{
}

struct oa_unit *gpu_oa_unit(struct source *source)
{
	(void)source;
	return NULL;
}

bool source_is_gpu(const struct source *source)
{
	(void)source;
	return false;
}
