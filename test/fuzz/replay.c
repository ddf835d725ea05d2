/* Stands in for libFuzzer in an ordinary build: runs a target on the files that it is given. */
#include "test/fuzz/fuzz.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void replay(const char *path)
{
	FILE *file = fopen(path, "re");
	struct stat status;

	if (!file || fstat(fileno(file), &status) != 0)
		err(1, "%s", path);

	/* No byte to spare, so that a sanitizer sees a read past the end. */
	size_t size = (size_t)status.st_size;
	uint8_t *data = malloc(size ? size : 1);

	if (!data || fread(data, 1, size, file) != size)
		err(1, "%s", path);
	fclose(file);
	fprintf(stderr, "%s\n", path);
	LLVMFuzzerTestOneInput(data, size);
	free(data);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "name the inputs to replay");
	for (int i = 1; i < argc; i++)
		replay(argv[i]);
	return 0;
}
