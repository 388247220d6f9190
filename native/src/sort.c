/* Heapsort. */
#include "core.h"

void tb_sort(uint32_t *indices, size_t n, const void *items,
             bool (*is_before)(const void *items, uint32_t a, uint32_t b)) {
    for (size_t n_unplaced = n / 2; n > 1;) {
        /* First each parent sinks to its place in the heap. Then the top goes to the end, again and
         * again, and what was there sinks from the top. */
        const uint32_t sinking = n_unplaced ? indices[n_unplaced - 1] : indices[n - 1];
        if (n_unplaced) n_unplaced--;
        else indices[--n] = indices[0];
        size_t at = n_unplaced;
        for (size_t child; (child = 2 * at + 1) < n; at = child) {
            child += child + 1 < n && is_before(items, indices[child], indices[child + 1]);
            if (!is_before(items, sinking, indices[child])) break;
            indices[at] = indices[child];
        }
        indices[at] = sinking;
    }
}
