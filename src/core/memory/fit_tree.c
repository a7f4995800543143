/* A treap: a search tree by size, kept shallow by being a heap in a pseudo-random priority as well. */
#include "core/memory/fit_tree.h"

#include "base/random.h"

/* NOLINTBEGIN(misc-no-recursion): as deep as the tree */

static bool precedes(const cudev_fit_node *a, const cudev_fit_node *b)
{
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes;
    return a->serial > b->serial;
}

static bool belongs_above(const cudev_fit_node *a, const cudev_fit_node *b)
{
    return cudev_random_mix(a->serial) > cudev_random_mix(b->serial);
}

static cudev_fit_node *updated(cudev_fit_node *node)
{
    node->least_segment_bytes = node->segment_bytes;
    if (node->left && node->left->least_segment_bytes < node->least_segment_bytes)
        node->least_segment_bytes = node->left->least_segment_bytes;
    if (node->right && node->right->least_segment_bytes < node->least_segment_bytes)
        node->least_segment_bytes = node->right->least_segment_bytes;
    return node;
}

/* Into the nodes that precede `pivot` and those that follow it. The pivot itself, if there, is left out. */
static void split(cudev_fit_node *root, const cudev_fit_node *pivot, cudev_fit_node **low,
                  cudev_fit_node **high)
{
    if (!root) {
        *low = *high = NULL;
    } else if (root == pivot) {
        *low = root->left;
        *high = root->right;
    } else if (precedes(root, pivot)) {
        split(root->right, pivot, &root->right, high);
        *low = updated(root);
    } else {
        split(root->left, pivot, low, &root->left);
        *high = updated(root);
    }
}

/* All of `low` precedes all of `high`. */
static cudev_fit_node *join(cudev_fit_node *low, cudev_fit_node *high)
{
    if (!low)
        return high;
    if (!high)
        return low;
    if (belongs_above(low, high)) {
        low->right = join(low->right, high);
        return updated(low);
    }
    high->left = join(low, high->left);
    return updated(high);
}

static cudev_fit_node *find(cudev_fit_node *root, size_t bytes, size_t largest_segment)
{
    if (!root || root->least_segment_bytes > largest_segment)
        return NULL;
    if (root->bytes >= bytes) {
        cudev_fit_node *smaller = find(root->left, bytes, largest_segment);
        if (smaller)
            return smaller;
        if (root->segment_bytes <= largest_segment)
            return root;
    }
    return find(root->right, bytes, largest_segment);
}

/* NOLINTEND(misc-no-recursion) */

void cudev_fit_insert(cudev_fit_tree *tree, cudev_fit_node *node)
{
    cudev_fit_node *low, *high;
    node->serial = ++tree->insertions;
    node->left = node->right = NULL;
    split(tree->root, node, &low, &high);
    tree->root = join(join(low, updated(node)), high);
}

void cudev_fit_remove(cudev_fit_tree *tree, cudev_fit_node *node)
{
    cudev_fit_node *low, *high;
    split(tree->root, node, &low, &high);
    tree->root = join(low, high);
}

cudev_fit_node *cudev_fit_find(const cudev_fit_tree *tree, size_t bytes, size_t largest_segment)
{
    return find(tree->root, bytes, largest_segment);
}
