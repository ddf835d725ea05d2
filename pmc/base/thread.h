#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

/* Starts a thread that takes no signals, which are the main loop's. Returns 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* For a thread that others queue behind: `step_aside` is called before it does anything slow. */
void thread_on_delay(void (*step_aside)(void));
void thread_expect_delay(void);
/* Takes a lock that may be held for long. */
void thread_lock(pthread_mutex_t *lock);

/* A signal that does nothing but end a system call with EINTR, in threads that accept it. */
#define THREAD_KICK SIGUSR1
void thread_accept_nudges(void);
/* Nudges this thread each `period_ns` until timer_delete. Returns -1 with errno set. */
int thread_kick_every(uint64_t period_ns, timer_t *timer);
