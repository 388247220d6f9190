/* Reads cache lines and does nothing else, for limit.py. */
#include <stddef.h>
#include <stdint.h>

enum { LINE = 64 };

/* Each line is prefetched `ahead` lines before it is read. */
uint64_t read_lines(const uint8_t *memory, const uint32_t *lines, size_t n, size_t ahead) {
    uint64_t total = 0;
    for (size_t i = 0; i < n; i++) {
        if (ahead && i + ahead < n)
            __builtin_prefetch(memory + (size_t)lines[i + ahead] * LINE, 0, 2);
        total += memory[(size_t)lines[i] * LINE];
    }
    return total;
}
