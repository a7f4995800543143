/* Room for the thread-local data of the libraries that a program starts with.
 *
 * The loader usually sizes each thread's block once it has seen them all. With an audit library it does so
 * first, and they must fit in the spare room that GLIBC_TUNABLES sets. No one figure will do: a sanitizer
 * needs most of a megabyte, the room comes out of every thread's stack, and a job may replace the variable.
 * So a program that needs more is started again with more, before any of its code has run. */
#ifndef CUDEV_CAP_LOADER_STATIC_TLS_H
#define CUDEV_CAP_LOADER_STATIC_TLS_H

/* Reads how much there is, and takes what a restart added out of the program's environment. */
void cap_read_tls_room(void);

/* For each of those libraries. It may not return. */
void cap_make_tls_room(const char *library_path);

#endif
