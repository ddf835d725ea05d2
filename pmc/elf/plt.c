/* Linkers order stubs in many ways, so each is matched to a relocation by the GOT slot it uses. */

#include "pmc/elf/plt.h"

#include "pmc/base/array.h"
#include "pmc/base/pairmap.h"
#include "pmc/elf/parser_main.h"

#include <string.h>
#include <sys/param.h>

enum {
	STUB_BYTES = 16
};

static bool fills_slot(unsigned machine, uint64_t type)
{
	if (machine == EM_X86_64)
		return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
		       type == R_X86_64_IRELATIVE;
	return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_IRELATIVE;
}

static void read_relocations(const struct elf_file *file, Elf_Scn *section, GElf_Word link,
			     struct pairmap *slots)
{
	Elf_Data *relocations = elf_file_read(file, section);
	Elf_Scn *table = elf_getscn(file->elf, link);
	Elf_Data *symbols = elf_file_read(file, table);
	GElf_Shdr header;
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
		const int index = (int)GELF_R_SYM(relocation.r_info);

		if (!fills_slot(file->header.e_machine, GELF_R_TYPE(relocation.r_info)))
			continue;
		struct plt_stub *stub = pairmap_add(slots, relocation.r_offset, 0);
		exit_unless_allocated(stub);
		if (index && gelf_getsym(symbols, index, &symbol) && gelf_getshdr(table, &header))
			stub->callee = elf_strptr(file->elf, header.sh_link, symbol.st_name);
		stub->resolver = (uint64_t)relocation.r_addend;
	}
}

/* [endbr64] [mov $N,%r11d] [bnd] jmp *SLOT(%rip). Returns the slot, or 0. */
static uint64_t decode_x86(const uint8_t code[STUB_BYTES + 1], uint64_t address)
{
	size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
	int32_t displacement;

	at += memcmp(code + at, "\x41\xbb", 2) == 0 ? 6 : 0;
	at += code[at] == 0xf2;
	if (memcmp(code + at, "\xff\x25", 2) != 0)
		return 0;
	memcpy(&displacement, code + at + 2, sizeof(displacement));
	return address + at + 6 + (uint64_t)displacement;
}

/* [bti c] adrp x16,PAGE; ldr x17,[x16,OFFSET]. Returns the slot, or 0. */
static uint64_t decode_arm(const uint8_t code[STUB_BYTES + 1], uint64_t address)
{
	uint32_t words[3];

	memcpy(words, code, sizeof(words));
	const size_t at = words[0] == 0xd503245f;
	const uint32_t adrp = words[at], ldr = words[at + 1];
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return 0;

	const uint64_t sign = 1 << 20, pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	return (((address + 4 * at) >> 12) + (pages ^ sign) - sign) * 4096 +
	       (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

void plt_visit(const struct elf_file *file,
	       void (*visit)(const struct plt_stub *stub, void *context), void *context)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	const unsigned machine = file->header.e_machine;
	struct pairmap slots = PAIRMAP_OF(struct plt_stub);
	GElf_Shdr header;

	if (machine != EM_X86_64 && machine != EM_AARCH64)
		return;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    header.sh_flags & SHF_ALLOC)
			read_relocations(file, section, header.sh_link, &slots);
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const Elf_Data *data = elf_file_read(file, elf_file_named(file, names[i], &header));

		/* Stubs are 8, 16 or 24 bytes long. */
		for (size_t at = 0; data && at < data->d_size; at += 8) {
			const size_t size = MIN(data->d_size - at, STUB_BYTES);
			uint8_t code[STUB_BYTES + 1] = { 0 };

			memcpy(code, (const char *)data->d_buf + at, size);
			const uint64_t slot = (machine == EM_X86_64 ? decode_x86 : decode_arm)(
				code, header.sh_addr + at);
			struct plt_stub *stub = pairmap_find(&slots, slot, 0);
			if (!stub)
				continue;
			stub->start = header.sh_addr + at;
			stub->size = (uint32_t)size;
			visit(stub, context);
		}
	}
	pairmap_clear(&slots);
}
