/* Arrays that are freed together. */
#ifndef TB_ARRAYS_H
#define TB_ARRAYS_H

#include <stddef.h>

/* A list of arrays. It starts as NULL. */
typedef struct tb_array *tb_memory;

/* An array of zeros that starts on a cache line, or NULL if memory is short. */
void *tb_allocate(tb_memory *, size_t size);
/* The same for a table that predictions read. On Linux, a large one lies in huge pages from its
 * very start, which is where its commonest words are. */
void *tb_allocate_table(tb_memory *, size_t size);
void tb_release(tb_memory *);

#endif
