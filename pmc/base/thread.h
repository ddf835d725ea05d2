#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals, which are the main loop's. Returns 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
