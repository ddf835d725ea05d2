#include "pmc/elf/cfi_scan.h"

#include "pmc/base/array.h"
#include "pmc/base/text.h"
#include "pmc/elf/cfi.h"
#include "pmc/elf/parser_main.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <sys/param.h>

enum {
	NO_BASE = REG_COUNT, /* a constant */
	MAX_OPERANDS = 8,
};

/* A file's tables: .eh_frame, then .debug_frame. Either may be NULL. */
struct cfi_tables {
	Dwarf_CFI *tables[2];
};

static const struct cfi_value unknown = { .kind = CFI_UNKNOWN };

static void append_section(struct text *image, Elf64_Shdr *header, const void *bytes, size_t size)
{
	text_append(image, "\0\0\0\0\0\0", -image->length % 8);
	header->sh_offset = image->length;
	header->sh_size = size;
	text_append(image, bytes, size);
}

void cfi_extract(struct binary *binary, const struct elf_file *file)
{
	static const char names[][16] = { "", ".shstrtab", ".eh_frame_hdr", ".eh_frame",
					  ".debug_frame" };
	struct {
		Elf64_Ehdr file;
		Elf64_Shdr sections[ARRAY_LEN(names)];
	} head = { file->header, { [1] = { sizeof(*names), SHT_STRTAB, .sh_addralign = 1 } } };
	struct text image = { 0 };
	Elf64_Half count = 2;
	GElf_Shdr header;

	if (file->header.e_machine != CFI_MACHINE || gelf_getclass(file->elf) != ELFCLASS64)
		return;
	text_append(&image, &head, sizeof(head));
	append_section(&image, &head.sections[1], names, sizeof(names));
	for (Elf64_Word i = 2; i < ARRAY_LEN(names); i++) {
		const Elf_Data *data = elf_file_read(file, elf_file_named(file, names[i], &header));

		if (!data)
			continue;
		head.sections[count] = (Elf64_Shdr){ i * (Elf64_Word)sizeof(*names), SHT_PROGBITS,
						     header.sh_flags & SHF_COMPRESSED,
						     header.sh_addr, .sh_addralign = 1 };
		append_section(&image, &head.sections[count++], data->d_buf, data->d_size);
	}
	exit_unless_allocated(!image.failed);
	head.file.e_phoff = head.file.e_phnum = 0;
	head.file.e_shoff = sizeof(head.file);
	head.file.e_shentsize = sizeof(Elf64_Shdr);
	head.file.e_shnum = count;
	head.file.e_shstrndx = 1;
	memcpy(image.data, &head, sizeof(head));
	binary->frames = image.data;
	binary->frames_size = count > 2 ? image.length : 0;
}

static struct cfi_value sum(uint64_t base, uint64_t offset)
{
	if (base > NO_BASE || (int64_t)offset != (int32_t)offset)
		return unknown;
	return (struct cfi_value){ CFI_SUM, (uint16_t)base, (int32_t)offset, 0 };
}

static struct cfi_value from_register(uint64_t number, uint64_t offset)
{
	return number < REG_CFA ? sum(number, offset) : unknown;
}

static struct cfi_value load(struct cfi_value address)
{
	address.kind = address.kind == CFI_SUM ? CFI_LOAD : CFI_UNKNOWN;
	return address;
}

static struct cfi_value plus(struct cfi_value value, uint64_t number)
{
	int32_t *part = value.kind == CFI_LOAD ? &value.addend : &value.offset;

	if (__builtin_add_overflow(*part, (int64_t)number, part))
		value.kind = CFI_UNKNOWN;
	return value;
}

static bool is_constant(struct cfi_value value)
{
	return value.kind == CFI_SUM && value.base == NO_BASE;
}

static struct cfi_value combine(uint8_t operation, struct cfi_value a, struct cfi_value b)
{
	const uint64_t left = (uint64_t)a.offset, right = (uint64_t)b.offset;

	if (is_constant(b) && (operation == DW_OP_plus || operation == DW_OP_minus))
		return plus(a, operation == DW_OP_plus ? right : -right);
	if (!is_constant(a) || !is_constant(b))
		return unknown;
	switch (operation) {
	case DW_OP_and:
		return sum(NO_BASE, left & right);
	case DW_OP_ge:
		return sum(NO_BASE, a.offset >= b.offset);
	case DW_OP_shl:
		return sum(NO_BASE, left << right % 64);
	default:
		return unknown;
	}
}

/* Where a row is looked up. A PLT's expression tests the low bits of the address. */
struct cfi_place {
	uint64_t address;
	bool was_used;
};

/* What an operation that pops nothing pushes. False for any other. */
static bool find_operand(const Dwarf_Op *op, struct cfi_place *place, struct cfi_value *value)
{
	if (op->atom == DW_OP_breg0 + REG_PC && REG_PC < 32) {
		*value = sum(NO_BASE, place->address % CFI_BLOCK_BYTES + op->number);
		place->was_used = true;
	} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
		*value = from_register(op->atom - (unsigned)DW_OP_breg0, op->number);
	} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
		*value = from_register(op->number, op->atom == DW_OP_bregx ? op->number2 : 0);
	} else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		*value = sum(NO_BASE, op->atom - (unsigned)DW_OP_lit0);
	} else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
		*value = sum(NO_BASE, op->number);
	} else if (op->atom == DW_OP_call_frame_cfa) {
		*value = sum(REG_CFA, 0);
	} else {
		return false;
	}
	return true;
}

/* Evaluates an expression with the registers as unknowns. */
static struct cfi_value reduce(const Dwarf_Op *ops, size_t count, struct cfi_place *place)
{
	struct cfi_value stack[MAX_OPERANDS];
	size_t depth = 0;

	for (const Dwarf_Op *op = ops; count-- > 0 && op->atom != DW_OP_stack_value; op++) {
		if (depth < MAX_OPERANDS && find_operand(op, place, &stack[depth])) {
			depth++;
		} else if (depth && op->atom == DW_OP_deref) {
			stack[depth - 1] = load(stack[depth - 1]);
		} else if (depth && op->atom == DW_OP_plus_uconst) {
			stack[depth - 1] = plus(stack[depth - 1], op->number);
		} else if (depth > 1 && depth < MAX_OPERANDS) {
			depth--;
			stack[depth - 1] = combine(op->atom, stack[depth - 1], stack[depth]);
			if (stack[depth - 1].kind == CFI_UNKNOWN)
				break;
		} else {
			return unknown;
		}
	}
	return depth && stack[depth - 1].base != NO_BASE ? stack[depth - 1] : unknown;
}

/* libdw takes rbx as undefined unless it is saved, so only the return address can be that. */
static struct cfi_value find_saved(Dwarf_Frame *frame, int number, bool is_return,
				   struct cfi_place *place)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return unknown;
	if (!count)
		return ops && is_return ? (struct cfi_value){ .kind = CFI_UNDEFINED }
					: from_register((uint64_t)number, 0);

	const struct cfi_value value = reduce(ops, count, place);
	const uint8_t last = ops[count - 1].atom;
	return last == DW_OP_stack_value || last == DW_OP_regx ? value : load(value);
}

/* Returns the address at which the rule may change. */
static uint64_t find_rule(const struct cfi_tables *file, uint64_t address, struct cfi_rule *rule)
{
	struct cfi_place place = { address, false };
	Dwarf_Frame *frame = NULL;
	Dwarf_Addr end;
	Dwarf_Op *ops;
	size_t count;
	bool is_signal;

	*rule = (struct cfi_rule){ 0 };
	errno = 0;
	for (size_t i = 0; !frame && i < ARRAY_LEN(file->tables); i++)
		if (file->tables[i] && dwarf_cfi_addrframe(file->tables[i], address, &frame) != 0)
			frame = NULL;
	if (!frame) {
		exit_on_errno();
		return address + 1;
	}

	const int return_register = dwarf_frame_info(frame, NULL, &end, &is_signal);
	rule->kind = is_signal ? CFI_SIGNAL : CFI_CALL;
	if (dwarf_frame_cfa(frame, &ops, &count) == 0)
		rule->cfa = reduce(ops, count, &place);
	if (rule->cfa.base == REG_CFA)
		rule->cfa = unknown;
	rule->pc = find_saved(frame, return_register, true, &place);
	rule->frame = find_saved(frame, REG_FRAME, false, &place);
	rule->spare = find_saved(frame, REG_SPARE, false, &place);
	free(frame);
	return place.was_used ? address + 1 : MAX(end, address + 1);
}

static void send_block(const struct cfi_tables *file, uint64_t start)
{
	static struct {
		size_t count;
		struct cfi_rule rules[CFI_BLOCK_BYTES];
	} reply;
	struct cfi_rule rule, last = { 0 };

	reply.count = 0;
	for (uint64_t at = start, next; at - start < CFI_BLOCK_BYTES; at = next) {
		next = find_rule(file, at, &rule);
		if (memcmp(&rule, &last, sizeof(rule)) == 0)
			continue;
		last = rule;
		rule.start = (uint16_t)(at - start);
		reply.rules[reply.count++] = rule;
	}
	reply_write(&reply, sizeof(reply.count) + reply.count * sizeof(rule));
}

static struct cfi_tables receive_tables(size_t size)
{
	char *image = malloc(size);

	exit_unless_allocated(image);
	request_read(image, size);

	Elf *elf = elf_memory(image, size);
	return (struct cfi_tables){ { dwarf_getcfi_elf(elf),
				      dwarf_getcfi(dwarf_begin_elf(elf, DWARF_C_READ, NULL)) } };
}

void serve_cfi(int fd, uint64_t size)
{
	struct cfi_tables *files = NULL;
	struct cfi_request request;

	(void)fd, (void)size;
	elf_version(EV_CURRENT);
	for (size_t count = 0;;) {
		request_read(&request, sizeof(request));
		if (request.image_size) {
			exit_unless_allocated(ARRAY_GROW(files, count));
			files[count++] = receive_tables(request.image_size);
		}
		for (size_t i = 0; request.file < count && i < request.count; i++)
			send_block(&files[request.file], request.addresses[i]);
	}
}
