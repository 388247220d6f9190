#if defined(__linux__) && !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE /* for madvise */
#endif

#include "arrays.h"

#include <stdint.h>
#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

/* AddressSanitizer is told of the bytes that only serve to align an array. */
#if defined(__SANITIZE_ADDRESS__)
#define HAS_SANITISER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_SANITISER
#endif
#endif
#ifdef HAS_SANITISER
#include <sanitizer/asan_interface.h>
#endif

enum { LINE = 64, HUGE_PAGE = 1 << 21 };

/* This comes first in an allocation, and the array follows. */
struct tb_array {
    struct tb_array *earlier;
    size_t mapped_size; /* 0 if it came from calloc */
};

static char *added(tb_memory *memory, struct tb_array *array, size_t mapped_size,
                   size_t alignment) {
    *array = (struct tb_array){*memory, mapped_size};
    *memory = array;
    char *after = (char *)(array + 1);
    return after + (alignment - (uintptr_t)after % alignment) % alignment;
}

void *tb_allocate(tb_memory *memory, size_t size) {
    struct tb_array *array = size < SIZE_MAX / 2 ? calloc(1, sizeof *array + LINE + size) : NULL;
    if (!array) return NULL;
    char *start = added(memory, array, 0, LINE);
#ifdef HAS_SANITISER
    ASAN_POISON_MEMORY_REGION(array + 1, LINE + size);
    ASAN_UNPOISON_MEMORY_REGION(start, size);
#endif
    return start;
}

void *tb_allocate_table(tb_memory *memory, size_t size) {
#if defined(MADV_HUGEPAGE) && !defined(HAS_SANITISER)
    /* malloc might reuse memory that already has small pages. */
    if (size >= HUGE_PAGE / 2 && size < SIZE_MAX / 2) {
        const size_t whole_pages = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
        void *array = mmap(NULL, HUGE_PAGE + whole_pages, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (array == MAP_FAILED) return NULL;
        madvise(array, sizeof(struct tb_array), MADV_NOHUGEPAGE);
        char *start = added(memory, array, HUGE_PAGE + whole_pages, HUGE_PAGE);
        madvise(start, whole_pages, MADV_HUGEPAGE); /* if it is refused, small pages will do */
        return start;
    }
#endif
    return tb_allocate(memory, size);
}

void tb_release(tb_memory *memory) {
    for (struct tb_array *array; (array = *memory);) {
        *memory = array->earlier;
#ifdef __linux__
        if (array->mapped_size) {
            munmap(array, array->mapped_size);
            continue;
        }
#endif
        free(array);
    }
}
