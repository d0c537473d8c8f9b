# Programs that use the native API.
