#include "pmc/base/heap.h"

#include "pmc/base/clock.h"
#include "pmc/base/rodata.h"
#include "pmc/base/timer.h"

#include <malloc.h>

static void trim(struct timer *timer)
{
	(void)timer;
	malloc_trim(0);
	rodata_unmap();
}

void heap_trim_soon(void)
{
	static struct timer timer = { .run = trim };

	timer_arm(&timer, clock_now_ns() + NS_PER_S / 2);
}
