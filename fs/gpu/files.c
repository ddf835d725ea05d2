#include "fs/file.h"
#include "gpu/gpu.h"

static bool is_gpu(const struct bank *bank)
{
	return source_is_gpu(bank_source(bank));
}

const struct file_type gpu_ctrdesc_file = { .name = "ctrdesc", .present = is_gpu };
const struct file_type gpu_events_file = { .name = "events", .present = is_gpu };
const struct file_type gpu_info_file = { .name = "info", .present = is_gpu };
const struct file_type clients_file = { .name = "clients", .present = is_gpu };
