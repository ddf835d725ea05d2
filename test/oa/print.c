/*
 * oa-print DIRECTORY...: prints the file `oa` for each DIRECTORY/rec, with the XML that lies beside
 * it. A mount serves one recording, and costs ten times as much.
 */

#include "fs/files/files.h"
#include "fs/tree/file.h"
#include "gpu/gpu.h"
#include "pmc/base/clock.h"

#include <limits.h>
#include <stdio.h>

static int print_stream(const struct stream_type *stream, const struct view *view,
			struct error *err)
{
	void *reader = stream->open(view, err);
	struct text out = { 0 };
	uint64_t again_ns = NEVER;
	int result = 0;

	if (!reader)
		return -1;
	while (result == 0)
		result = stream->pull(reader, &out, &again_ns, err);
	stream->close(reader);
	fputs(out.data, stdout);
	text_free(&out);
	return result;
}

static int print_recording(const char *directory, struct error *err)
{
	char path[PATH_MAX];
	const struct gpu_options options = { .oa_metrics = directory, .oa_replay = path };
	int result = -1;

	snprintf(path, sizeof(path), "%s/rec", directory);
	if (gpus_discover(&options, err) < 0)
		return -1;
	struct bank *bank = bank_create("gpu0000", gpu_source(0), NULL, 1, err);
	if (bank) {
		result = print_stream(oa_file.stream, &(struct view){ .bank = bank }, err);
		bank_destroy(bank);
	}
	gpus_finish();
	return result;
}

int main(int argc, char **argv)
{
	struct error err;

	for (int i = 1; i < argc; i++) {
		if (print_recording(argv[i], &err) < 0) {
			fprintf(stderr, "%s: %s\n", argv[i], err.text);
			return 1;
		}
	}
	return fflush(stdout) != 0;
}
