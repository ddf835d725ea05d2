#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/*
 * Deferred work, run by a pool of threads that grows while all are busy and sleeps while nothing is
 * due. Set `run` and zero the rest. A timer never runs twice at once, and `run` may free it.
 */
struct timer {
	void (*run)(struct timer *timer);
	uint64_t due_ns;
	bool armed;
	TAILQ_ENTRY(timer) link;
};

/* Runs the timer at `due_ns` on clock_now_ns, unless it is armed for earlier. 0 means now. */
void timer_arm(struct timer *timer, uint64_t due_ns);
/* Disarms the timer and waits for a run in progress, so hold no lock that `run` takes. */
void timer_cancel(struct timer *timer);
/* Waits for the runs in progress, and starts no other until timers_resume. Hold no lock. */
void timers_pause(void);
void timers_resume(void);
/* Runs what is already due, then ends the pool's threads. */
void timers_finish(void);
