#include "pmc/elf/elf_file.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fetch(struct elf_file *file, uint64_t offset, uint64_t length)
{
	if (offset > file->size || length > file->size - offset)
		return false;

	const ssize_t got = pread(file->fd, file->image + offset, length, (off_t)offset);
	file->read_failed |= got < 0;
	return got == (ssize_t)length;
}

/* Extended numbering is refused: libelf would allocate for as many sections as the file claims. */
static bool fetch_headers(struct elf_file *file)
{
	Elf64_Ehdr wide;
	Elf32_Ehdr narrow;

	if (!fetch(file, 0, sizeof(wide)))
		return false;
	memcpy(&wide, file->image, sizeof(wide));
	memcpy(&narrow, file->image, sizeof(narrow));

	const bool is_wide = wide.e_ident[EI_CLASS] == ELFCLASS64;
	const uint64_t sections = is_wide ? wide.e_shnum : narrow.e_shnum;
	const uint64_t segments = is_wide ? wide.e_phnum : narrow.e_phnum;
	const int own_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB;
	const bool fetched =
		memcmp(wide.e_ident, ELFMAG, SELFMAG) == 0 && wide.e_ident[EI_DATA] == own_order &&
		sections && segments != PN_XNUM &&
		(is_wide ? fetch(file, wide.e_shoff, sections * sizeof(Elf64_Shdr)) &&
				   fetch(file, wide.e_phoff, segments * sizeof(Elf64_Phdr))
			 : fetch(file, narrow.e_shoff, sections * sizeof(Elf32_Shdr)) &&
				   fetch(file, narrow.e_phoff, segments * sizeof(Elf32_Phdr)));

	/* The tables may overlap the header, which would then have been read twice. */
	return fetched && memcmp(&wide, file->image, sizeof(wide)) == 0;
}

Elf_Data *elf_file_read(struct elf_file *file, Elf_Scn *section, size_t max_bytes)
{
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || !header.sh_size ||
	    header.sh_size > max_bytes || (header.sh_flags & SHF_COMPRESSED) ||
	    !fetch(file, header.sh_offset, header.sh_size))
		return NULL;
	errno = 0; /* libelf's error codes are private, but malloc sets errno */
	Elf_Data *data = elf_getdata(section, NULL);
	file->out_of_memory |= !data && errno == ENOMEM;
	return data && data->d_buf && data->d_size <= max_bytes ? data : NULL;
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

bool elf_file_open(struct elf_file *file, int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct stat status;

	*file = (struct elf_file){ fd, MAP_FAILED, .read_failed = fstat(fd, &status) < 0 };
	if (file->read_failed || status.st_size <= 0 || (uint64_t)status.st_size > MAX_DSO_BYTES)
		return false;
	file->size = (size_t)status.st_size;
	file->image = mmap(NULL, file->size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	file->read_failed = file->image == MAP_FAILED;
	if (file->read_failed)
		return false;
	madvise(file->image, file->size, MADV_NOHUGEPAGE);
	pthread_once(&once, start_libelf);
	errno = 0;
	file->elf = fetch_headers(file) ? elf_memory(file->image, file->size) : NULL;
	file->out_of_memory = !file->elf && errno == ENOMEM;
	return file->elf;
}

void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	if (file->image != MAP_FAILED)
		munmap(file->image, file->size);
}
