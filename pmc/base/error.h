#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A kernel-internal errno, which some system calls return anyway. */
enum {
	ENOTSUPP = 524
};

/* Why something failed: an errno for the system call and a sentence for the person. */
struct error {
	int code;
	char text[400];
};

/* A code that user space has no name for becomes EOPNOTSUPP if it is ENOTSUPP, or else EIO. */
void error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* For ENOMEM, EMFILE or ENFILE: says what the daemon lacks, and the remedy. */
void error_set_shortage(struct error *err, int code);
/* Takes the code from errno, and adds its text after the sentence. A shortage replaces both. */
void error_set_errno(struct error *err, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* These yield -1, for "return fail(...)". As macros, the analyser can see that they do. */
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), -1)
#define fail_shortage(err, code) (error_set_shortage(err, code), -1)
#define fail_memory(err) fail_shortage(err, ENOMEM)

/* Zeroed memory to free, or NULL with `err` set. */
static inline void *allocate(size_t size, struct error *err)
{
	/* glibc's calloc bypasses the thread's cache of small blocks, and a memset would become
	 * one. */
	const bool is_small = size <= 1024;
	void *memory = is_small ? malloc(size) : calloc(1, size);

	if (!memory)
		(void)fail_memory(err);
	else if (is_small)
		explicit_bzero(memory, size);
	return memory;
}

/* Whether the daemon ran out of memory or descriptors, which says nothing about the request. */
static inline bool is_shortage(int code)
{
	return code == ENOMEM || code == EMFILE || code == ENFILE;
}
