#include "pmc/base/rodata.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

/* Leaves code alone, where a debugger or a uprobe may have put a breakpoint. */
static int unmap_object(struct dl_phdr_info *object, size_t size, void *unused)
{
	const uintptr_t in_page = (uintptr_t)getpagesize() - 1;

	(void)size, (void)unused;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const uintptr_t address = object->dlpi_addr + segment->p_vaddr;
		const uintptr_t start = (address + in_page) & ~in_page;
		const uintptr_t end = (address + segment->p_filesz) & ~in_page;

		if (segment->p_type == PT_LOAD && segment->p_flags == PF_R && start < end)
			madvise((void *)start, end - start, MADV_DONTNEED);
	}
	return 0;
}

void rodata_unmap(void)
{
	dl_iterate_phdr(unmap_object, NULL);
}
