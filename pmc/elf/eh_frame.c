/* The format is that of "Exception Frames" in the Linux Standard Base. */

#include "pmc/elf/eh_frame.h"

#include <string.h>
#include <sys/param.h>

enum {
	DW_EH_PE_absptr = 0x00,
	DW_EH_PE_udata2 = 0x02,
	DW_EH_PE_udata4 = 0x03,
	DW_EH_PE_udata8 = 0x04,
	DW_EH_PE_signed = 0x08,
	DW_EH_PE_pcrel = 0x10,
	PE_SIZE_MASK = 0x07,
	PE_FORMAT_MASK = 0x0f,
	/* Every FDE reads its CIE again, so this bounds the work for each. */
	MAX_CIE_BYTES = 64,
};

/* Reads within a record. After a failure, `at` is past `end` and every number is 0. */
struct scanner {
	const struct eh_frame *section;
	size_t at, end;
};

static bool in_bounds(const struct scanner *scanner)
{
	return scanner->at <= scanner->end;
}

/* The file has this machine's byte order. */
static uint64_t scan_number(struct scanner *scanner, size_t size)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} number = { .u64 = 0 };

	if (!size || scanner->at + size > scanner->end) {
		scanner->at = scanner->end + 1;
		return 0;
	}
	memcpy(&number, scanner->section->bytes + scanner->at, size);
	scanner->at += size;
	return size == 1 ? number.u8 : size == 2 ? number.u16 : size == 4 ? number.u32 : number.u64;
}

static void skip_leb128(struct scanner *scanner)
{
	while (scan_number(scanner, 1) & 0x80)
		continue;
}

/* Linkers need pointers of a fixed size, so the LEB128 encodings are refused. */
static uint64_t scan_encoded(struct scanner *scanner, uint64_t encoding)
{
	const size_t sizes[PE_SIZE_MASK + 1] = { [DW_EH_PE_absptr] =
							 scanner->section->is_wide ? 8 : 4,
						 [DW_EH_PE_udata2] = 2,
						 [DW_EH_PE_udata4] = 4,
						 [DW_EH_PE_udata8] = 8 };
	const size_t size = sizes[encoding & PE_SIZE_MASK];
	const uint64_t sign =
		size && encoding & DW_EH_PE_signed ? UINT64_C(1) << (size * 8 - 1) : 0;

	return (scan_number(scanner, size) ^ sign) - sign;
}

/* The body of the record at `offset`. The 64-bit length, 0xffffffff, is refused. */
static struct scanner open_record(const struct eh_frame *section, size_t offset)
{
	struct scanner scanner = { section, offset, section->size };
	const uint64_t length = scan_number(&scanner, 4);

	if (!length || length > section->size - scanner.at)
		return (struct scanner){ section, 1, 0 };
	scanner.end = scanner.at + length;
	return scanner;
}

/* Finds how the FDEs of the CIE at `offset` encode addresses. */
static bool read_cie(const struct eh_frame *section, size_t offset, uint64_t *encoding)
{
	struct scanner cie = open_record(section, offset);

	cie.end = MIN(cie.end, offset + MAX_CIE_BYTES);
	const uint64_t id = scan_number(&cie, 4), version = scan_number(&cie, 1);
	struct scanner augmentation = cie;

	while (scan_number(&cie, 1))
		continue;
	*encoding = DW_EH_PE_absptr;
	if (id != 0 || (version != 1 && version != 3) || !in_bounds(&cie))
		return false;

	uint64_t letter = scan_number(&augmentation, 1);
	if (letter != 'z')
		return !letter;
	skip_leb128(&cie); /* code alignment factor */
	skip_leb128(&cie); /* data alignment factor */
	if (version == 1)  /* return address register */
		scan_number(&cie, 1);
	else
		skip_leb128(&cie);
	skip_leb128(&cie); /* augmentation data length */
	while ((letter = scan_number(&augmentation, 1)) && letter != 'R')
		if (letter == 'P')
			scan_encoded(&cie, scan_number(&cie, 1));
		else if (letter == 'L')
			scan_number(&cie, 1);
		else if (!strchr("SBG", (int)letter)) /* these have no data */
			return false;
	if (letter)
		*encoding = scan_number(&cie, 1);
	return in_bounds(&cie);
}

static bool read_fde(struct scanner fde, uint64_t *start, uint64_t *size)
{
	const struct eh_frame *section = fde.section;
	const size_t from = fde.at;
	const uint64_t back = scan_number(&fde, 4); /* to its CIE; 0 in a CIE itself */
	uint64_t encoding;

	if (!back || back > from || !read_cie(section, from - back, &encoding))
		return false;

	const uint64_t relation = encoding & ~(uint64_t)PE_FORMAT_MASK;
	*start = relation == DW_EH_PE_pcrel ? section->address + fde.at : 0;
	*start += scan_encoded(&fde, encoding);
	*start &= section->is_wide ? UINT64_MAX : UINT32_MAX;
	*size = scan_encoded(&fde, encoding);
	return in_bounds(&fde) && *size && (!relation || relation == DW_EH_PE_pcrel);
}

bool eh_frame_next(struct eh_frame *section, uint64_t *start, uint64_t *size)
{
	for (;;) {
		const struct scanner record = open_record(section, section->next);

		if (!in_bounds(&record))
			return false;
		section->next = record.end;
		if (read_fde(record, start, size))
			return true;
	}
}
