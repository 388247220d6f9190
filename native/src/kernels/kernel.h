/* What the kernels share. Each defines a few vector operations and includes the templates. */
#ifndef TB_KERNEL_H
#define TB_KERNEL_H

#include <math.h>

#include "../text/pieces.h"

/* One bit for each byte of a window. */
typedef struct {
    uint64_t joiner;  /* a letter or a digit */
    uint64_t visible; /* ASCII that does not fold to a space */
    uint64_t beyond_ascii;
} byte_classes;

extern const tb_kernel tb_baseline_kernel, tb_avx2_kernel, tb_avx512_kernel, tb_neon_kernel,
    tb_wasm_kernel;

#ifdef TB_X86
#include <emmintrin.h>
#endif

/* `size` bytes of text, then zeros up to TB_WINDOW. */
TB_INLINE void copy_window(uint8_t *window, const uint8_t *text, size_t size) {
    if (size == TB_WINDOW) {
        memcpy(window, text, TB_WINDOW);
    } else {
        memset(window, 0, TB_WINDOW);
        memcpy(window, text, size);
    }
}

/* Whether a byte may be a sign of mark-up or a link, as in "<p", "&amp;", "://" and "a.com". It
 * reads the next byte too. */
TB_INLINE bool is_sign(const uint8_t *at) {
    return (*at == '<') | (*at == '&') | ((*at == '.') & ((int8_t)at[1] >= 'A')) |
           ((*at == ':') & (at[1] == '/'));
}

/* The same for any of 16 bytes. */
TB_INLINE bool has_sign(const uint8_t *text) {
#ifdef TB_X86
#define EQUAL(x, c) _mm_cmpeq_epi8(x, _mm_set1_epi8(c))
    __m128i bytes = _mm_loadu_si128((const __m128i *)text);
    __m128i next = _mm_loadu_si128((const __m128i *)(text + 1));
    __m128i dot = _mm_and_si128(EQUAL(bytes, '.'), _mm_cmpgt_epi8(next, _mm_set1_epi8('A' - 1)));
    __m128i link = _mm_or_si128(dot, _mm_and_si128(EQUAL(bytes, ':'), EQUAL(next, '/')));
    __m128i markup = _mm_or_si128(EQUAL(bytes, '<'), EQUAL(bytes, '&'));
    return _mm_movemask_epi8(_mm_or_si128(markup, link));
#undef EQUAL
#else
    uint8_t signs[16];
    for (size_t i = 0; i < 16; i++) signs[i] = is_sign(text + i);
    return load64(signs) | load64(signs + 8);
#endif
}

/* Passes over blocks of 16 bytes that have no sign. The last may overlap the one before. */
TB_INLINE const uint8_t *pass_blocks(const uint8_t *text, const uint8_t *end) {
    if (end - text <= 16) return text;
    const uint8_t *last = end - 17;
    for (; text < last; text += 16)
        if (has_sign(text)) return text;
    return has_sign(last) ? last : end;
}

#endif
