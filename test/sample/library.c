/* A shared library for the subject to load while it is sampled. */

#include "test/sample/subject.h"

void in_library(uint64_t count)
{
	call_kernel(count);
}
