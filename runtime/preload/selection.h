/* selection.h - WEFT_ONLY and WEFT_EXCEPT: which programs are to have virtual threads. */
#pragma once

/* At start, before libc is ready. Returns why this program is left out, or NULL. */
const char *selection_excludes(char **argv, char **environment);
