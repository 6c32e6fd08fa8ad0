/* How much memory this process could ever have. */
#ifndef TNSR_BASE_MEMORY_LIMIT_H
#define TNSR_BASE_MEMORY_LIMIT_H

#include <stdint.h>

/* The least of the machine's memory, the limits of the process's control groups, and its own. */
int64_t memory_limit(void);

#endif
