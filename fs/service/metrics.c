#include "fs/file.h"

static int metrics_show(const struct view *view, struct text *out, struct error *err)
{
	(void)view;
	(void)out;
	return fail(err, EOPNOTSUPP, "metrics.prom is not written yet");
}

const struct file_type metrics_file = { .name = "metrics.prom",
					.class = FILE_COUNTS,
					.show = metrics_show };
