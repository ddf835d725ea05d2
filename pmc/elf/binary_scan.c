/* The parser's side of binary.h. */

#include "pmc/elf/binary.h"
#include "pmc/elf/cfi_scan.h"
#include "pmc/elf/demangle.h"
#include "pmc/elf/elf_symbols.h"
#include "pmc/elf/parser_main.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
	MAX_CHECKSUMMED_BYTES = 1 << 30
};

static void read_segments(struct binary *binary, const struct elf_file *file)
{
	GElf_Phdr header;

	errno = 0;
	for (int i = 0; i < PN_XNUM && gelf_getphdr(file->elf, i, &header); i++)
		if (header.p_type == PT_LOAD && (header.p_flags & PF_X) &&
		    binary->segment_count < MAX_CODE_SEGMENTS)
			binary->segments[binary->segment_count++] =
				(struct segment){ header.p_offset, header.p_filesz,
						  header.p_vaddr };
	exit_on_errno();
}

/* As .gnu_debuglink has it. */
static uint32_t checksum(int fd)
{
	unsigned char block[64 << 10];
	uLong crc = 0;
	ssize_t length = 0;

	for (off_t at = 0;
	     at < MAX_CHECKSUMMED_BYTES && (length = pread(fd, block, sizeof(block), at)) > 0;
	     at += length)
		crc = crc32(crc, block, (uInt)length);
	if (length < 0)
		exit_on_errno();
	return (uint32_t)crc;
}

static void read_identity(struct binary *binary, const struct elf_file *file, int fd)
{
	const void *id;
	const ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
	const char *link = dwelf_elf_gnu_debuglink(file->elf, &binary->debug_crc);

	if (size > 0 && size <= MAX_BUILD_ID)
		memcpy(binary->build_id, id, binary->build_id_size = (size_t)size);
	else
		binary->crc = checksum(fd);
	if (link && strlen(link) <= NAME_MAX && !strchr(link, '/'))
		memcpy(binary->debug_link, link, strlen(link));
}

static void send_binary(struct binary *binary)
{
	struct symtab *table = &binary->table;

	demangle_table(table);
	exit_unless_allocated(!table->failed);
	reply_write(binary, sizeof(*binary));
	reply_write(table->symbols, table->count * sizeof(*table->symbols));
	reply_write(table->names, table->names_size);
	reply_write(binary->frames, binary->frames_size);
}

void serve_binary(int fd, uint64_t size)
{
	struct binary_request request;
	struct binary binary = { 0 };
	struct elf_file file;

	request_read(&request, sizeof(request));
	if (elf_file_open(&file, fd, size)) {
		read_segments(&binary, &file);
		read_identity(&binary, &file, fd);
		elf_symbols_read(&binary.table, &file);
		binary.entry = file.header.e_entry;
		if (request.with_frames)
			cfi_extract(&binary, &file);
	}
	send_binary(&binary);
}

void serve_jit_map(int fd, uint64_t size)
{
	struct binary_request request;
	struct binary binary = { 0 };

	(void)size;
	request_read(&request, sizeof(request));
	symtab_read_jit_map(&binary.table, fd, request.budget);
	if (binary.table.unread)
		_exit(PARSER_UNREADABLE);
	send_binary(&binary);
}
