#include "pmc/base/thread.h"

#include <signal.h>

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

void thread_on_delay(void (*step_aside)(void))
{
	on_delay = step_aside;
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
