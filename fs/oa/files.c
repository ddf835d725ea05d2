#include "fs/file.h"

static bool has_unit(const struct bank *bank)
{
	(void)bank;
	return false;
}

const struct file_type metricsets_file = { .name = "metricsets", .present = has_unit };
const struct file_type oa_file = { .name = "oa", .present = has_unit };
