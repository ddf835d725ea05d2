#include "test/sample/subject.h"

void in_library(uint64_t count)
{
	call_kernel(count);
}
