#include "pmc/base/log.h"

#include "pmc/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>

static atomic_bool use_syslog;
static atomic_uint debug_toggles;

void log_write(bool is_error, const char *format, ...)
{
	const int saved = errno;
	struct text line = { 0 };
	char raw[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	text_add_printable(&line, raw);
	if (line.data && use_syslog)
		syslog(LOG_DAEMON | (is_error ? LOG_ERR : LOG_INFO), "%s", line.data);
	else if (line.data)
		fprintf(stderr, "pmcfs: %s\n", line.data);
	text_free(&line);
	errno = saved;
}

void log_to_syslog(void)
{
	use_syslog = true;
}

void log_toggle_debug(void)
{
	debug_toggles++;
}

bool log_is_debugging(void)
{
	return debug_toggles & 1;
}
