#ifndef TNSR_BENCH_EVERY_CPU_H
#define TNSR_BENCH_EVERY_CPU_H

#include <pthread.h>
#include <unistd.h>

static inline void run_on_every_cpu(void *(*work)(void *))
{
    pthread_t threads[1024];
    int count = 0;
    while (count < sysconf(_SC_NPROCESSORS_ONLN) && count < 1024 &&
           pthread_create(&threads[count], NULL, work, NULL) == 0)
        count++;
    while (count > 0)
        pthread_join(threads[--count], NULL);
}

#endif
