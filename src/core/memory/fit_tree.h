/* The cached blocks of blocks.h, in a search tree that finds the best fit in logarithmic time. It allocates
 * nothing, so giving a block back cannot fail. */
#ifndef CUDEV_CORE_MEMORY_FIT_TREE_H
#define CUDEV_CORE_MEMORY_FIT_TREE_H

#include <stddef.h>
#include <stdint.h>

/* The owner sets the two sizes, and leaves them alone while the node is in a tree. */
typedef struct cudev_fit_node {
    size_t bytes, segment_bytes;
    uint64_t serial;
    size_t least_segment_bytes; /* of it and all below it */
    struct cudev_fit_node *left, *right;
} cudev_fit_node;

/* All zeros is an empty tree. */
typedef struct {
    cudev_fit_node *root;
    uint64_t insertions;
} cudev_fit_tree;

void cudev_fit_insert(cudev_fit_tree *tree, cudev_fit_node *node);
void cudev_fit_remove(cudev_fit_tree *tree, cudev_fit_node *node);

/* The smallest node that has `bytes`, in a segment of at most `largest_segment`; of equals, the newest. */
cudev_fit_node *cudev_fit_find(const cudev_fit_tree *tree, size_t bytes, size_t largest_segment);

#endif
