/* rseq_users.h - whether the program can find glibc's rseq areas, for which it needs __rseq_offset.
 * See syscall/thread/libc_rseq.h. */
#pragma once

/* At start. From now on a lookup of that symbol, by dlsym or dlopen, makes the areas wanted. They
 * are so at once if one may have been missed. */
void rseq_users_watch(void);
/* At activation. So does a reference from one of the objects that were loaded at start. */
void rseq_users_find(void);
