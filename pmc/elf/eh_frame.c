/* The format is that of "Exception Frames" in the Linux Standard Base. */

#include "pmc/elf/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

enum {
	PE_SIZE_MASK = 0x07,
	PE_FORMAT_MASK = 0x0f,
};

struct eh_frame eh_frame_open(const struct elf_file *file)
{
	GElf_Shdr header = { 0 };
	Elf_Data *data = elf_file_read(file, elf_file_named(file, ".eh_frame", &header));

	return (struct eh_frame){ file, data, header.sh_addr, 0 };
}

/* Linkers need pointers of a fixed size, so the LEB128 encodings have none here. */
static size_t encoded_size(const struct eh_frame *section, uint8_t encoding)
{
	const size_t sizes[PE_SIZE_MASK + 1] = {
		[DW_EH_PE_absptr] = gelf_fsize(section->file->elf, ELF_T_ADDR, 1, EV_CURRENT),
		[DW_EH_PE_udata4] = 4,
		[DW_EH_PE_udata8] = 8,
	};

	return sizes[encoding & PE_SIZE_MASK];
}

static uint64_t decode(const uint8_t *bytes, size_t size, uint8_t encoding)
{
	uint64_t wide;
	uint32_t narrow;

	memcpy(size == sizeof(wide) ? (void *)&wide : &narrow, bytes, size);
	if (size == sizeof(wide))
		return wide;
	return encoding & DW_EH_PE_signed ? (uint64_t)(int32_t)narrow : narrow;
}

/* How the FDEs of the CIE at `offset` encode addresses, or DW_EH_PE_omit. */
static uint8_t find_encoding(const struct eh_frame *section, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;

	if (dwarf_next_cfi(section->file->header.e_ident, section->data, true, offset, &offset,
			   &entry) != 0 ||
	    !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;

	const uint8_t *data = entry.cie.augmentation_data;
	size_t at = 0;
	for (const char *letter = entry.cie.augmentation;
	     *letter && at < entry.cie.augmentation_data_size; letter++) {
		if (*letter == 'R')
			return data[at];
		if (*letter == 'P')
			at += encoded_size(section, data[at]);
		at += *letter == 'P' || *letter == 'L';
	}
	return DW_EH_PE_absptr;
}

static bool read_fde(const struct eh_frame *section, const Dwarf_FDE *fde, uint64_t *start,
		     uint64_t *size)
{
	const uint8_t encoding = find_encoding(section, fde->CIE_pointer);
	const unsigned relation = encoding & ~(unsigned)PE_FORMAT_MASK;
	const size_t width = encoded_size(section, encoding);

	if (!width || fde->start + 2 * width > fde->end || (relation && relation != DW_EH_PE_pcrel))
		return false;
	*start = decode(fde->start, width, encoding);
	if (relation)
		*start +=
			section->address + (uint64_t)(fde->start - (uint8_t *)section->data->d_buf);
	if (gelf_getclass(section->file->elf) == ELFCLASS32)
		*start &= UINT32_MAX;
	*size = decode(fde->start + width, width, encoding);
	return *size > 0;
}

bool eh_frame_next(struct eh_frame *section, uint64_t *start, uint64_t *size)
{
	while (section->data) {
		const Dwarf_Off offset = section->next;
		Dwarf_CFI_Entry entry;
		const int result = dwarf_next_cfi(section->file->header.e_ident, section->data,
						  true, offset, &section->next, &entry);

		if (result > 0 || section->next <= offset)
			break;
		if (result == 0 && !dwarf_cfi_cie_p(&entry) &&
		    read_fde(section, &entry.fde, start, size))
			return true;
	}
	return false;
}
