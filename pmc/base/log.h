#pragma once

#include <stdbool.h>

/* The daemon's log. It goes to standard error until log_to_syslog. Logging keeps errno. */
#define log_error(...) log_write(true, __VA_ARGS__)
#define log_debug(...) (log_is_debugging() ? log_write(false, __VA_ARGS__) : (void)0)
void log_write(bool is_error, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_to_syslog(void);
void log_toggle_debug(void);
bool log_is_debugging(void);
