#pragma once

#include <errno.h>

/* Why something failed: an errno for the system call and a sentence for the person. */
struct error {
	int code;
	char text[400];
};

void error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Takes the code from errno, and adds its text after the sentence. */
void error_set_errno(struct error *err, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* These yield -1, for "return fail(...)". As macros, the analyser can see that they do. */
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), -1)
#define fail_memory(err) fail(err, ENOMEM, "out of memory")
