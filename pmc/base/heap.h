#pragma once

/*
 * Call after freeing much. free() returns only the top of a heap to the kernel, so this has the
 * rest returned within a second, on another thread, along with the read-only data that was used.
 */
void heap_trim_soon(void);
