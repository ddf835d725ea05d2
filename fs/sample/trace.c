#include "fs/file.h"

static int show(const struct view *view, struct text *out, struct error *err)
{
	(void)view;
	(void)out;
	return fail(err, EOPNOTSUPP, "this build cannot sample");
}

const struct file_type trace_file = { "trace", FILE_PRIVATE, .show = show };
const struct file_type profile_file = { "profile", FILE_PRIVATE, .show = show };
const struct file_type flame_file = { "flame.svg", FILE_PRIVATE, .show = show };
const struct file_type perf_data_file = { "perf.data", FILE_PRIVATE, .show = show };
