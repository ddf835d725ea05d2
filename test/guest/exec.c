/*
 * exec-held FILE DAEMON CTL: holds a child up in exec, where it closes FILE of the stopped DAEMON,
 * and meanwhile attaches CTL's bank to it. Prints the write's errno.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: exec-held FILE DAEMON CTL");
	const pid_t stopped = (pid_t)strtol(argv[2], NULL, 10);
	const int file = open(argv[1], O_WRONLY | O_CLOEXEC);
	const int ctl = open(argv[3], O_WRONLY);

	if (file < 0 || ctl < 0 || kill(stopped, SIGSTOP) < 0)
		err(2, "set-up");
	sleep(1);
	const pid_t child = fork();
	if (child == 0) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	sleep(1);
	puts(dprintf(ctl, "pid %d; set cs; enable\n", child) < 0 ? strerrorname_np(errno) : "ok");
	kill(stopped, SIGCONT);
	return waitpid(child, NULL, 0) != child;
}
