#pragma once

/* The recent refusals behind the `errors` file, because a shell shows only the errno. */

#include "fs/tree/node.h"

enum {
	MAX_REFUSALS = 256
};

/* Maps an errno to one that the kernel passes to the caller unchanged. */
int refusal_errno(int code);
/* `command` need not be text or be terminated. Returns the error's code. */
int refusal_record(struct node node, uid_t uid, const char *command, size_t length,
		   const struct error *err);
/* The same for something that is not a line written: "read", "open" or "mkdir NAME". */
int refusal_record_action(struct node node, uid_t uid, const char *action, const struct error *err);
int refusals_show(const struct view *view, struct text *out, struct error *err);
/* With those that `errors` no longer shows. */
uint64_t refusals_total(void);
void refusals_save(void);
void refusals_adopt(void);
