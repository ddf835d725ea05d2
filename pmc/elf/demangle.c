#include "pmc/elf/demangle.h"

#include "pmc/base/text.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

enum {
	/* Without its own limit of 1024, libiberty takes some 100 bytes of stack for each. */
	MAX_MANGLED_BYTES = 16 << 10,
	TICK_US = 10000,
};

static sigjmp_buf too_slow;
static volatile sig_atomic_t ticks_left; /* for the current symbol, or 0 between symbols */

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

static bool try(demangler *language, int options, struct output *output, const char *symbol)
{
	output->length = 0;
	if (setjmp(output->full))
		return true;
	return language(symbol, options, emit, output) && output->length;
}

static void copy_symbol(char name[MAX_SYMBOL_NAME + 1], const char *symbol)
{
	*(char *)mempcpy(name, symbol, strnlen(symbol, MAX_SYMBOL_NAME)) = '\0';
}

/* What follows an @ is a version or "plt", which the demanglers would drop or refuse. */
void demangle(char name[MAX_SYMBOL_NAME + 1], const char *symbol)
{
	struct output output = { .name = name };
	const bool is_either =
		skip_prefix(symbol, "_Z"); /* C++, or old Rust with a hash from 17h */
	const size_t length = is_either || skip_prefix(symbol, "_R") ? strcspn(symbol, "@") : 0;
	char mangled[MAX_MANGLED_BYTES];

	if (length && length < sizeof(mangled)) {
		*(char *)mempcpy(mangled, symbol, length) = '\0';
		if (((!is_either || strstr(mangled, "17h")) &&
		     try(rust_demangle_callback, DMGL_NO_OPTS, &output, mangled)) ||
		    (is_either &&
		     try(cplus_demangle_v3_callback, DMGL_NO_RECURSE_LIMIT, &output, mangled))) {
			strncat(name, symbol + length, MAX_SYMBOL_NAME - output.length);
			return;
		}
	}
	copy_symbol(name, symbol);
}

static void on_tick(int signal)
{
	(void)signal;
	if (ticks_left && !--ticks_left)
		siglongjmp(too_slow, 1);
}

/* libiberty loops once for each lifetime that a Rust type claims to bind, even for billions. */
static void demangle_briefly(char name[MAX_SYMBOL_NAME + 1], const char *symbol)
{
	if (sigsetjmp(too_slow, 0)) {
		copy_symbol(name, symbol);
		return;
	}
	ticks_left = 3;
	demangle(name, symbol);
	ticks_left = 0;
}

void demangle_table(struct symtab *table)
{
	struct text names = { 0 };
	char name[MAX_SYMBOL_NAME + 1];

	sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_NODEFER },
		  NULL);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ { 0, TICK_US }, { 0, TICK_US } }, NULL);
	for (size_t i = 0; i < table->count && !names.failed; i++) {
		struct symbol *symbol = &table->symbols[i];

		if (symbol->name == NO_NAME)
			continue;
		demangle_briefly(name, table->names + symbol->name);
		symbol->name = (uint32_t)names.length;
		text_append(&names, name, strlen(name) + 1);
	}
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ 0 }, NULL);
	free(table->names);
	table->names = names.data;
	table->names_size = names.length;
	table->failed |= names.failed;
}
