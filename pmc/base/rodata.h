#pragma once

/*
 * Unmaps the read-only data of the program and its libraries; a fault maps a page back from the
 * page cache. Call it after reading much that is seldom read again: libpfm4's relocations and its
 * strings are 1.5 MB.
 */
void rodata_unmap(void);
