#include "core/formats/reader.h"

#include <sched.h>

#include "base/threads.h"

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* The piece after the chunk's last. */
static int64_t end_of(const cudev_reader *reader, int64_t chunk)
{
    return least((chunk + 1) * CUDEV_CHUNK_PIECES, reader->pieces);
}

static bool is_whole(const cudev_reader *reader, int64_t chunk)
{
    return chunk * CUDEV_CHUNK_PIECES + reader->pieces_read[chunk % CUDEV_RING_CHUNKS] >=
           end_of(reader, chunk);
}

static char *place_of(const cudev_reader *reader, int64_t piece)
{
    return reader->stretch.ring + piece % (CUDEV_RING_BYTES / CUDEV_PIECE_BYTES) * CUDEV_PIECE_BYTES;
}

/* Called with the lock, which it gives up while it reads. */
static void read_next_piece(cudev_reader *reader)
{
    const cudev_stretch *stretch = &reader->stretch;
    int64_t piece = reader->next_piece++, chunk = piece / CUDEV_CHUNK_PIECES;
    int64_t before = piece * reader->piece_length;
    cudev_error err;

    pthread_mutex_unlock(&reader->lock);
    cudev_status status = cudev_tensor_read(stretch->fd, stretch->tensor, stretch->first + before,
                                            least(stretch->count - before, reader->piece_length),
                                            place_of(reader, piece), &err);
    pthread_mutex_lock(&reader->lock);

    if (status != CUDEV_OK && piece < reader->failed_piece) {
        reader->failed_piece = piece;
        reader->failure = err;
    }
    reader->pieces_read[chunk % CUDEV_RING_CHUNKS]++;
    if (is_whole(reader, chunk))
        pthread_cond_signal(&reader->has_chunk);
}

static void *read_ahead(void *data)
{
    cudev_reader *reader = data;
    pthread_mutex_lock(&reader->lock);
    while (!reader->stopping && reader->next_piece < reader->pieces) {
        if (reader->next_piece / CUDEV_CHUNK_PIECES < reader->chunk + CUDEV_RING_CHUNKS)
            read_next_piece(reader);
        else
            pthread_cond_wait(&reader->has_room, &reader->lock);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static int usable_cpus(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) /* the machine has more than the set holds */
        return CPU_SETSIZE;
    return CPU_COUNT(&cpus);
}

void cudev_reader_start(cudev_reader *reader, cudev_stretch stretch)
{
    int64_t piece_length = CUDEV_PIECE_BYTES / (int64_t)cudev_dtype_size(stretch.tensor->type->dtype);
    int64_t pieces = stretch.count / piece_length + (stretch.count % piece_length > 0);
    *reader = (cudev_reader){.stretch = stretch,
                             .piece_length = piece_length,
                             .pieces = pieces,
                             .failed_piece = pieces,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .has_room = PTHREAD_COND_INITIALIZER,
                             .has_chunk = PTHREAD_COND_INITIALIZER};
    /* The caller reads too, so a thread that cannot be started only costs time. */
    int64_t wanted = least(least(pieces, usable_cpus()), CUDEV_MOST_READERS) - 1;
    while (reader->thread_count < wanted &&
           cudev_thread_start(&reader->threads[reader->thread_count], read_ahead, reader))
        reader->thread_count++;
}

cudev_status cudev_reader_next(cudev_reader *reader, cudev_chunk *out, cudev_error *err)
{
    pthread_mutex_lock(&reader->lock);
    if (reader->caller_has_chunk) {
        reader->pieces_read[reader->chunk++ % CUDEV_RING_CHUNKS] = 0;
        pthread_cond_broadcast(&reader->has_room);
    }
    reader->caller_has_chunk = true;
    int64_t piece = reader->chunk * CUDEV_CHUNK_PIECES, end = end_of(reader, reader->chunk);
    while (!is_whole(reader, reader->chunk)) {
        if (reader->next_piece < end)
            read_next_piece(reader);
        else
            pthread_cond_wait(&reader->has_chunk, &reader->lock);
    }
    bool failed = reader->failed_piece < end;
    if (failed)
        *err = reader->failure;
    pthread_mutex_unlock(&reader->lock);

    *out = (cudev_chunk){0};
    if (failed)
        return err->status;
    if (piece < end) {
        int64_t before = piece * reader->piece_length;
        *out = (cudev_chunk){place_of(reader, piece), reader->stretch.first + before,
                             least(reader->stretch.count - before, (end - piece) * reader->piece_length)};
    }
    return CUDEV_OK;
}

void cudev_reader_stop(cudev_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->stopping = true;
    pthread_cond_broadcast(&reader->has_room);
    pthread_mutex_unlock(&reader->lock);
    while (reader->thread_count > 0)
        pthread_join(reader->threads[--reader->thread_count], NULL);
}
