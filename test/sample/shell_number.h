#pragma once

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Runs a shell command, and returns the number that it prints first. */
__attribute__((format(printf, 1, 2))) static inline double number_from(const char *format, ...)
{
	char command[1024], line[64] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c): the commands are our own */
	if (!output || !fgets(line, sizeof(line), output) || pclose(output) != 0)
		errx(1, "failed: %s", command);
	return strtod(line, NULL);
}
