#pragma once

#include <stdbool.h>

/* Lines go to standard error until this is called, and to syslog afterwards. */
void log_to_syslog(void);
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Logs only while debugging is on. Keeps errno. */
void log_debug(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_toggle_debug(void);
bool log_is_debugging(void);
