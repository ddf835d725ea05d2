#include "pmc/elf/demangle.h"

#include "pmc/base/text.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>

/* The callback interfaces are used because the others abort when malloc fails. */
typedef int demangler(const char *symbol, int options, demangle_callbackref emit, void *context);

struct output {
	char *name;
	size_t length;
	jmp_buf full;
};

/* Back references can expand a short symbol hugely, and only longjmp can stop the demangler. */
static void emit(const char *piece, size_t length, void *context)
{
	struct output *output = context;
	const size_t room = MAX_SYMBOL_NAME - output->length;
	const size_t taken = length < room ? length : room;

	if (taken) /* an empty piece may be NULL */
		memcpy(output->name + output->length, piece, taken);
	output->length += taken;
	output->name[output->length] = '\0';
	if (taken < length)
		longjmp(output->full, 1);
}

static bool try(demangler *language, struct output *output, const char *symbol)
{
	output->length = 0;
	if (setjmp(output->full))
		return true;
	return language(symbol, DMGL_NO_OPTS, emit, output) && output->length;
}

/* libiberty loops once for each lifetime that a Rust type claims to bind, even for billions. */
static bool binds_many_lifetimes(const char *symbol)
{
	for (const char *at = symbol + 1; (at = strchr(at, 'G')); at++)
		if (strchr("FD", at[-1]) && isalnum((unsigned char)at[1]) &&
		    isalnum((unsigned char)at[2]))
			return true;
	return false;
}

void demangle(char name[MAX_SYMBOL_NAME + 1], const char *symbol)
{
	struct output output = { .name = name };
	const bool is_short = strnlen(symbol, 4096) < 4096;
	const bool is_rust = skip_prefix(symbol, "_R") && is_short && !binds_many_lifetimes(symbol);
	/* Rust's legacy mangling also starts with _Z. */
	const bool is_either = skip_prefix(symbol, "_Z") && is_short;

	if ((is_rust || is_either) && try(rust_demangle_callback, &output, symbol))
		return;
	if (is_either && try(cplus_demangle_v3_callback, &output, symbol))
		return;
	snprintf(name, MAX_SYMBOL_NAME + 1, "%.*s", MAX_SYMBOL_NAME, symbol);
}
