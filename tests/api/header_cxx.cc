/* The same file, as C++. */
#include "header.c" // NOLINT(bugprone-suspicious-include)
