/* Reads a stretch of a tensor with several threads, and hands it to the caller in order, a chunk at a time.
 *
 * One thread copies from the page cache at a tenth of the speed of the bus. So threads take turns to read
 * pieces into a ring of chunks, ahead of the caller, who alone speaks to the GPU. Where a chunk starts and
 * ends does not depend on how many threads there are. */
#ifndef CUDEV_CORE_FORMATS_READER_H
#define CUDEV_CORE_FORMATS_READER_H

#include "core/formats/tensor.h"

enum {
    CUDEV_PIECE_BYTES = 1 << 20,
    CUDEV_CHUNK_PIECES = 8,
    CUDEV_RING_CHUNKS = 4,
    CUDEV_RING_BYTES = CUDEV_RING_CHUNKS * CUDEV_CHUNK_PIECES * CUDEV_PIECE_BYTES,
    CUDEV_MOST_READERS = 16, /* the caller among them */
};

typedef struct {
    int fd;
    const cudev_tensor *tensor;
    int64_t first, count; /* 0-based, in the file's own order */
    char *ring;           /* CUDEV_RING_BYTES, or room for the whole stretch if that is less */
} cudev_stretch;

typedef struct {
    const void *data;
    int64_t first, count;
} cudev_chunk;

typedef struct {
    cudev_stretch stretch;
    int64_t piece_length, pieces;
    pthread_t threads[CUDEV_MOST_READERS - 1];
    int thread_count;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_room, has_chunk;
    int64_t next_piece; /* the first that nobody has taken */
    int64_t chunk;      /* the one that the caller has, or is waiting for */
    bool caller_has_chunk, stopping;
    int pieces_read[CUDEV_RING_CHUNKS];
    int64_t failed_piece; /* the earliest, or `pieces` */
    cudev_error failure;
} cudev_reader;

void cudev_reader_start(cudev_reader *reader, cudev_stretch stretch);

/* Takes the previous chunk back and waits for the next, which is empty after the last. */
cudev_status cudev_reader_next(cudev_reader *reader, cudev_chunk *out, cudev_error *err);

/* Ends the threads, whether or not all was read. */
void cudev_reader_stop(cudev_reader *reader);

#endif
