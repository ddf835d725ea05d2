#pragma once

#include <stdint.h>
#include <sys/syscall.h>

/*
 * Makes a system call that no other process uses. It is inlined, so the samples of its tracepoint
 * land in the calling function.
 */
static inline __attribute__((always_inline)) void call_kernel(uint64_t count)
{
	while (count--) {
#if defined(__x86_64__)
		long number = SYS_sched_get_priority_min;

		__asm__ volatile("syscall" : "+a"(number) : "D"(0) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
		register long number __asm__("x8") = SYS_sched_get_priority_min;
		register long policy __asm__("x0") = 0;

		__asm__ volatile("svc 0" : "+r"(policy) : "r"(number) : "memory");
#else
		__builtin_trap();
#endif
	}
}

void in_library(uint64_t count);
