#include "pmc/symbol/kallsyms.h"

#include "pmc/base/clock.h"
#include "pmc/base/heap.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/text.h"
#include "pmc/base/thread.h"
#include "pmc/base/timer.h"
#include "pmc/sample/limits.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP_NS (300 * NS_PER_S)
/* Nothing announces the trampolines of ftrace and kprobes. */
#define CURRENT_NS (60 * NS_PER_S)

enum {
	MAX_BPF_FUNCTIONS = 256 /* BPF_MAX_SUBPROGS */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held while the file is read */
static struct kallsyms *shared;
static uint64_t used_ns;

/* Moves `id` to the next program or link. At the end, errno is ENOENT. */
static bool next_bpf_id(enum bpf_cmd command, uint32_t *id)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.start_id = *id;
	if (syscall(SYS_bpf, command, &attr, sizeof(attr)) < 0)
		return false;
	*id = attr.next_id;
	return true;
}

/* Links stand for their trampolines. If the daemon may not list them, it changes each second. */
static uint64_t hash_loaded_code(void)
{
	FILE *modules = fopen("/proc/modules", "re");
	uint64_t hash = !modules && errno != ENOENT ? clock_now_ns() : 0;
	char name[64], size[24], address[24];

	while (modules &&
	       fscanf(modules, "%63s %23s %*s %*s %*s %23s%*[^\n]", name, size, address) == 3)
		hash = hash_string(hash_string(hash_string(hash, name), size), address);
	if (modules)
		fclose(modules);
	for (uint32_t id = 0; next_bpf_id(BPF_LINK_GET_NEXT_ID, &id);)
		hash = hash_pair(hash, id);
	for (uint32_t id = 0; next_bpf_id(BPF_PROG_GET_NEXT_ID, &id);)
		hash = hash_pair(~hash, id);
	return errno == ENOENT || errno == ENOSYS ? hash
						  : hash_pair(hash, clock_now_ns() / NS_PER_S);
}

/* Without its true size, a program would lend its name to an unloaded one that lay after it. */
static void size_bpf_program(struct symtab *table, uint32_t id)
{
	uint64_t starts[MAX_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_BPF_FUNCTIONS,
				      .nr_jited_func_lens = MAX_BPF_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)starts,
				      .jited_func_lens = (uintptr_t)sizes };
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;
	const int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &attr, sizeof(attr));
	if (fd < 0)
		return;
	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr));
	close(fd);
	for (size_t i = 0; i < MAX_BPF_FUNCTIONS && sizes[i]; i++) {
		const struct symbol *symbol = symtab_find(table, starts[i]);

		if (symbol && symbol->start == starts[i])
			table->symbols[symbol - table->symbols].size = sizes[i];
	}
}

/* Keeps only the functions' names of the file's text, and finds the kernel's own code. */
static void compact(struct kallsyms *kallsyms)
{
	struct symtab *table = &kallsyms->binary.table;
	struct text names = { 0 };

	for (size_t i = 0; i < table->count; i++) {
		struct symbol *symbol = &table->symbols[i];
		const char *name = table->names + symbol->name;

		if (strcmp(name, "_stext") == 0)
			kallsyms->text_start = symbol->start;
		/* The first CPU's idle task has frames in the init text, which comes later. */
		if (strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0)
			kallsyms->text_end = symbol->start;
		symbol->name = (uint32_t)names.length;
		text_append(&names, name, strlen(name) + 1);
	}
	free(table->names);
	table->names = names.data;
	table->names_size = names.length;
	table->failed |= names.failed;
}

static struct kallsyms *read_kallsyms(uint64_t loaded_code, struct error *err)
{
	struct kallsyms *kallsyms = allocate(sizeof(*kallsyms), err);

	if (!kallsyms)
		return NULL;
	*kallsyms = (struct kallsyms){ 1, .loaded_code = loaded_code, .read_ns = clock_now_ns() };

	struct symtab *table = &kallsyms->binary.table;
	const int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	int result = fd < 0 && is_shortage(errno)
			     ? fail_errno(err, "cannot read the kernel's symbols")
			     : 0;
	if (fd >= 0) {
		symtab_read_kallsyms(table, fd, ROOT_SYMBOL_BYTES);
		close(fd);
		compact(kallsyms);
	}
	if (table->failed || table->unread) /* the latter if seq_file had no memory */
		result = fail_memory(err);
	for (uint32_t id = 0; result == 0 && next_bpf_id(BPF_PROG_GET_NEXT_ID, &id);)
		size_bpf_program(table, id);
	if (result == 0)
		return kallsyms;
	symtab_free(table);
	free(kallsyms);
	return NULL;
}

void kallsyms_unref(struct kallsyms *kallsyms)
{
	if (!kallsyms || --kallsyms->references > 0)
		return;
	binary_free(&kallsyms->binary);
	free(kallsyms);
	heap_trim_soon();
}

static void replace_shared(struct kallsyms *kallsyms)
{
	kallsyms_unref(shared);
	shared = kallsyms;
}

static void on_timer(struct timer *timer)
{
	GUARD(&lock);
	if (shared && clock_now_ns() < used_ns + KEEP_NS)
		timer_arm(timer, used_ns + KEEP_NS);
	else
		replace_shared(NULL);
}

void kallsyms_forget(void)
{
	GUARD(&lock);
	replace_shared(NULL);
}

enum kernel_scope kallsyms_scope(const struct kallsyms *kallsyms, uint64_t address)
{
	if (address >= kallsyms->text_start && address < kallsyms->text_end)
		return KERNEL_TEXT;

	const struct symbol *symbol = symtab_find(&kallsyms->binary.table, address);
	return symbol && symbol->size < MAX_KERNEL_FUNCTION ? KERNEL_LOADED : KERNEL_TRAMPOLINES;
}

struct kallsyms *kallsyms_get(enum kernel_scope scope, struct error *err)
{
	static struct timer timer = { .run = on_timer };

	thread_expect_delay();
	GUARD(&lock);
	used_ns = clock_now_ns();
	/* The table is empty while kernel.kptr_restrict hides the addresses. */
	if (!shared || !shared->binary.table.count || scope > KERNEL_TEXT) {
		const uint64_t loaded_code = hash_loaded_code();

		if (!shared || !shared->binary.table.count || shared->loaded_code != loaded_code ||
		    (scope == KERNEL_TRAMPOLINES && used_ns > shared->read_ns + CURRENT_NS))
			replace_shared(read_kallsyms(loaded_code, err));
	}
	if (!shared)
		return NULL;
	timer_arm(&timer, used_ns + KEEP_NS);
	shared->references++;
	return shared;
}
