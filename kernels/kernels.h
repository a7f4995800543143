/* What the host must know to launch the kernels. They are compiled once for each element type, into an image
 * that the cuda backend loads on first use. */
#ifndef CUDEV_KERNELS_KERNELS_H
#define CUDEV_KERNELS_KERNELS_H

#include "kernels/reduction.h"
#include "kernels/tuning.h"

/* The most that a reducer's state may take: in general, along an axis, and there if it has several waves. */
enum { CUDEV_PARTIAL_BYTES = 128, CUDEV_AXIS_PARTIAL_BYTES = 40, CUDEV_CHEAP_PARTIAL_BYTES = 16 };

/* A block's partial result reaches the block that folds them, and the answer reaches the host, tagged: as
 * 8-byte words, each with 4 bytes of the value below the launch's sequence number. A word is stored whole, so
 * it proves its own arrival, and no memory fence is needed. Tagging doubles a value's size. The mailbox is
 * the mapped host memory that takes the answer. */
enum { CUDEV_MAILBOX_WORDS = sizeof(cudev_answer) / 4 };

/* A correctly rounded reduction may need a second pass. On a short input, the block that finds this out makes
 * it alone. A long input gets a second launch with the same sequence number, which ends at once unless the
 * first has asked for it. In wide columns, the second pass folds the partials of the first. */
typedef enum { CUDEV_ALL_PASSES, CUDEV_FIRST_PASS, CUDEV_SECOND_PASS } cudev_passes;

enum { CUDEV_LONG_SUM_WORDS = 136 };

typedef struct {
    unsigned wanted_by;                              /* a sequence number */
    unsigned blocks_done;                            /* 0 between launches */
    unsigned long long totals[CUDEV_LONG_SUM_WORDS]; /* likewise */
} cudev_second_pass;

/* The grid is (groups of rows or tiles of columns) x (splits of the axis that is reduced). */
typedef struct {
    cudev_reduction work; /* for CUDEV_WHOLE, work.out is the mailbox */
    void *partials;       /* room for every split's tagged partials */
    unsigned sequence;    /* never 0, and the tag of none of those yet */
    int team_log2;        /* rows: threads that share a row in a block; columns: columns in a block */
    unsigned *tickets;    /* a counter for each group or tile that is split; 0 between launches */
    cudev_second_pass *second_pass;
    cudev_passes passes;
    int block_rows; /* short rows: how many a block takes */
    int splits;     /* wide columns: those of the first pass */
} cudev_launch;

/* A pack is the neighbouring elements that a thread loads or stores in one go. */
enum { CUDEV_PACK_BYTES = 16 };

#ifndef __CUDACC__
/* NULL when cudev was built without a CUDA toolkit. */
const void *cudev_kernel_image(cudev_dtype dtype);

/* The sources that NVRTC may include, as strings that follow one another: a name, its text, the next name,
 * and at the end an empty one. */
extern const char cudev_kernel_headers[];
#endif

#endif
