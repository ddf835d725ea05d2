#pragma once

/*
 * A parser is a child process that reads untrusted files for the daemon. It is this program,
 * executed anew so that it has none of the daemon's memory, and confined by sandbox.h. Its replies
 * are as untrusted as the files.
 */

#include "pmc/base/error.h"

#include <stdint.h>
#include <sys/types.h>

enum {
	PARSER_TIME_LIMIT_S = 4, /* for each request */
	PARSER_BASE_BYTES = 64 << 20,
};

/* A parser's descriptors. It is killed when the other end of its lifeline closes. */
enum {
	PARSER_INPUT,
	PARSER_OUTPUT,
	PARSER_LIFELINE
};

enum parser_task {
	PARSE_BINARY,
	PARSE_JIT_MAP,
	PARSE_FUNCTION,
	PARSE_CFI,
	FORK_PARSERS,
};

/* A parser's exit statuses. A sanitizer's is 1. */
enum parser_exit {
	PARSER_DONE,
	PARSER_UNCONFINED = 2,
	PARSER_NO_MEMORY,
	PARSER_UNREADABLE,
};

/* The first thing that a parser reads, after any descriptor. */
struct parser_order {
	uint64_t task, memory_bytes;
};

struct parser {
	int channel, far_end, lifeline;
	pid_t pid;
	uid_t user;
	uint64_t deadline_ns;
	/*
	 * If set before parser_start, a process that forks this parser, at a fraction of the cost
	 * of an exec. It reads no file itself. It is started when needed, and serves one thread.
	 */
	struct parser *forker;
};

#define PARSER_CLOSED ((struct parser){ -1, -1, -1, .pid = 0 })

/*
 * These fail with a shortage if the daemon has one, ETIMEDOUT at the time limit, EFBIG at the
 * memory limit, EIO if the file could not be read, and otherwise ENOEXEC. After a failure, only
 * close it.
 */
int parser_open(struct parser *parser, struct error *err);
/* Once before parser_start, from any thread. `fd` can be closed at once, or be -1 for no file. */
int parser_give(const struct parser *parser, int fd, struct error *err);
/*
 * Needs the daemon's own credentials. `user` is who it works for. Its memory is PARSER_BASE_BYTES
 * and twice `budget`.
 */
int parser_start(struct parser *parser, enum parser_task task, uid_t user, size_t budget,
		 struct error *err);
/* Restarts the time limit. */
int parser_write(struct parser *parser, const void *bytes, size_t size, struct error *err);
int parser_read(struct parser *parser, void *bytes, size_t size, struct error *err);
/* Returns `size` bytes and a NUL, to be freed. */
void *parser_read_new(struct parser *parser, size_t size, struct error *err);
/* For a reply that no sound parser sends. */
int parser_refuse_reply(struct error *err);
void parser_close(struct parser *parser);
