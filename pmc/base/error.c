#include "pmc/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* FUSE rejects a reply with an errno of 512 or more, which leaves the caller waiting unkillably. */
static int public_code(int code)
{
	if (code == ENOTSUPP)
		return EOPNOTSUPP;
	return code > 0 && strerrorname_np(code) ? code : EIO;
}

void error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	err->code = public_code(code);
	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
}

void error_set_shortage(struct error *err, int code)
{
	if (code == EMFILE)
		error_set(err, code,
			  "pmcfs is short of descriptors; remove some banks or slots, or raise its "
			  "limit on open files (ulimit -n, LimitNOFILE=)");
	else if (code == ENFILE)
		error_set(
			err, code,
			"pmcfs is short of descriptors, as the whole machine is; remove some banks "
			"or slots, or raise the limit in fs.file-max");
	else
		error_set(err, code,
			  "pmcfs is short of memory; remove some banks, or raise its memory limit");
}

void error_set_errno(struct error *err, const char *format, ...)
{
	const int code = public_code(errno);
	char what[sizeof(err->text)];
	va_list args;

	if (is_shortage(code)) {
		error_set_shortage(err, code);
		return;
	}
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	error_set(err, code, "%s: %s", what, strerrordesc_np(code));
}
