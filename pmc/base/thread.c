#include "pmc/base/thread.h"

#include "pmc/base/clock.h"

#include <stdbool.h>
#include <unistd.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	const int code = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return code;
}

static _Thread_local void (*on_delay)(void);

void thread_on_delay(void (*hook)(void))
{
	on_delay = hook;
}

void thread_expect_delay(void)
{
	if (on_delay)
		on_delay();
}

void thread_lock(pthread_mutex_t *lock)
{
	if (pthread_mutex_trylock(lock) == 0)
		return;
	thread_expect_delay();
	pthread_mutex_lock(lock);
}

static void ignore(int signal)
{
	(void)signal;
}

void thread_accept_kicks(void)
{
	static _Thread_local bool accepts;
	sigset_t kick;

	if (accepts)
		return;
	accepts = true;
	sigaction(THREAD_KICK, &(struct sigaction){ .sa_handler = ignore }, NULL);
	sigemptyset(&kick);
	sigaddset(&kick, THREAD_KICK);
	pthread_sigmask(SIG_UNBLOCK, &kick, NULL);
}

int thread_kick_every(uint64_t period_ns, timer_t *timer)
{
	const struct itimerspec period = { clock_timespec(period_ns), clock_timespec(period_ns) };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = THREAD_KICK };

	event._sigev_un._tid = gettid();
	thread_accept_kicks();
	if (timer_create(CLOCK_MONOTONIC, &event, timer) < 0)
		return -1;
	return timer_settime(*timer, 0, &period, NULL);
}
