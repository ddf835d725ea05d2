/* put FILE: sends standard input to FILE in one write, and prints the errno's name if it fails. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char text[1 << 20];

	if (argc != 2) {
		fputs("usage: put FILE\n", stderr);
		return 2;
	}

	size_t size = fread(text, 1, sizeof(text), stdin);
	int fd = open(argv[1], O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, size) < 0 || close(fd) != 0) {
		puts(strerrorname_np(errno));
		return 1;
	}
	return 0;
}
