#pragma once

/* Splits written bytes into lines, commands and words. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum {
	MAX_LINE = 4096,
	/* A shorter write ends its last line. A longer one may be a stdio buffer, cut mid-line. */
	SHORT_WRITE = 1024,
};

/* Starts the first line of a saved configuration. */
#define SAVED_HEADING "# pmcfs configuration, format "

/* The bytes hold no line ending, and are not terminated. */
typedef int line_handler(const char *bytes, size_t length, void *context, struct error *err);

/*
 * Calls `handle` for each line of `tail` and then `bytes`, until one fails. Unless `last` is set,
 * an unfinished line is left in `tail`.
 */
int lines_feed(struct text *tail, const char *bytes, size_t length, bool last, line_handler *handle,
	       void *context, struct error *err);

/* Makes a string of a line, less any byte-order mark, or refuses one that is not text. */
int line_clean(char line[MAX_LINE + 1], const char *bytes, size_t length, struct error *err);
/* Whether a word that starts with # belongs to the command before it, and so is no comment. */
typedef bool hash_test(const char *before, const char *word);
/*
 * Cuts off the next command, without its blanks. Returns NULL at the end or at a comment. The test
 * may be NULL.
 */
char *line_next_command(char **rest, hash_test *keeps_hash);
/* Cuts off the first word of a command. */
char *command_next_word(char **rest);
/* If the whole argument is in quotes, removes them and undoes the escapes of double ones. */
char *argument_unquote(char *argument);
/* Adds an argument so that the functions above give it back as it is. */
void argument_quote(struct text *out, const char *argument);
/* The same, in quotes even if it needs none. */
void argument_quote_always(struct text *out, const char *argument);
/* Blanks are spaces, tabs and no-break spaces. */
char *skip_blanks(char *at);
