#pragma once

/* Starting threads, and dealing with calls that block them. */

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

/* Starts a thread with all signals blocked, for the main loop to take. Returns 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Sets this thread's hook for thread_expect_delay, which code calls before it may block. */
void thread_on_delay(void (*hook)(void));
void thread_expect_delay(void);
/* Locks a mutex, calling thread_expect_delay first if it is contended. */
void thread_lock(pthread_mutex_t *lock);

static inline void guard_release(pthread_mutex_t *const *lock)
{
	pthread_mutex_unlock(*lock);
}

/* Holds a mutex until the end of the block, like the kernel's guard(mutex). */
#define GUARD(mutex)                                                                               \
	pthread_mutex_t *const guard_ __attribute__((cleanup(guard_release))) = (mutex);           \
	pthread_mutex_lock(guard_)

/* A signal that does nothing but end a system call with EINTR, in threads that accept it. */
#define THREAD_KICK SIGUSR1
void thread_accept_kicks(void);
/* Kicks this thread every `period_ns` until timer_delete. Returns -1 with errno set. */
int thread_kick_every(uint64_t period_ns, timer_t *timer);
