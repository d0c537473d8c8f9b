/* descr.h - stands in for glibc's internal header: the tests only ask for the alignment. */
struct pthread {
	_Alignas(TCB_ALIGNMENT) char unused;
};
