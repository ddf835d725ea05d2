/* exec-race CTL: writes `pid CHILD` to a ctl that the child has open close-on-exec, while it execs.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const int ctl = argc == 2 ? open(argv[1], O_WRONLY | O_CLOEXEC) : -1;
	int timeouts = 0;

	if (ctl < 0)
		err(2, "usage: exec-race CTL");
	for (int round = 0; round < 20; round++) {
		const pid_t child = fork();

		if (child == 0) {
			execl("/bin/true", "true", NULL);
			_exit(1);
		}
		if (dprintf(ctl, "pid %d; set cs,faults,cs,faults; enable\n", child) < 0) {
			if (errno != ETIMEDOUT && errno != ESRCH)
				err(1, "write");
			timeouts += errno == ETIMEDOUT;
		}
		waitpid(child, NULL, 0);
	}
	printf("%d\n", timeouts);
	return 0;
}
