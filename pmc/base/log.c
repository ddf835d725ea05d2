#include "pmc/base/log.h"

#include "pmc/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>

static atomic_bool use_syslog;
static atomic_uint debug_toggles;

__attribute__((format(printf, 2, 0))) static void log_line(int priority, const char *format,
							   va_list args)
{
	const int saved = errno;
	struct text line = { 0 };
	char raw[1024];

	vsnprintf(raw, sizeof(raw), format, args);
	text_add_printable(&line, raw);
	if (line.data && use_syslog)
		syslog(LOG_DAEMON | priority, "%s", line.data);
	else if (line.data)
		fprintf(stderr, "pmcfs: %s\n", line.data);
	text_free(&line);
	errno = saved;
}

void log_to_syslog(void)
{
	use_syslog = true;
}

void log_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line(LOG_ERR, format, args);
	va_end(args);
}

void log_debug(const char *format, ...)
{
	va_list args;

	if (!log_is_debugging())
		return;
	va_start(args, format);
	log_line(LOG_INFO, format, args);
	va_end(args);
}

void log_toggle_debug(void)
{
	debug_toggles++;
}

bool log_is_debugging(void)
{
	return debug_toggles & 1;
}
