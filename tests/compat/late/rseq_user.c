/* A library that uses glibc's rseq area, for loading after threads have started. */
#include <sys/rseq.h>

ptrdiff_t area_offset(void);

ptrdiff_t area_offset(void)
{
	return __rseq_offset;
}
