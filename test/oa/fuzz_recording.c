/* An accepted recording must read to its end, and add up to the totals found at its open. */

#include "gpu/oa/recording.h"
#include "test/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void play(const struct oa_recording *recording)
{
	struct oa_recording_reader reader = { .recording = recording };
	struct oa_span step, whole = { 0 };
	struct error err;
	int more;

	while ((more = oa_recording_next(&reader, &step, &err)) > 0)
		if (!step.gap)
			oa_span_extend(&whole, &step);
	if (more < 0 || memcmp(whole.sums, recording->whole.sums, sizeof(whole.sums)) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int fd = memfd_create("recording", 0);
	struct oa_recording *recording;
	struct error err;
	char path[32];

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	recording = oa_recording_open(path, &err);
	if (recording)
		play(recording);
	oa_recording_close(recording);
	close(fd);
	return 0;
}
