/* A library with TLS, for loading after threads have started. */
long *late_variable(void);

long *late_variable(void)
{
	static __thread long variable;

	return &variable;
}
