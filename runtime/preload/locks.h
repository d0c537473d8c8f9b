/* locks.h - leads every call on a robust or priority-inheriting mutex through the runtime. */
#pragma once

/* At start-up. Returns why such mutexes would not work on virtual threads, or NULL. */
const char *locks_init(void);
