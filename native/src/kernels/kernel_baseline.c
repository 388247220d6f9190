/* Plain C, in loops that compilers can vectorise. */
#include "kernel.h"

#define TARGET
#if defined(__GNUC__) && !defined(__clang__) /* GCC would unroll a short loop, not vectorise it */
#define EACH(count) _Pragma("GCC unroll 1") for (size_t i = 0; i < (count); i++)
#else
#define EACH(count) for (size_t i = 0; i < (count); i++)
#endif

enum { SHORT_LANES = 16, FLOAT_LANES = 4, POOLED_VECTORS = 2, SCREEN_RUN = 128 };

typedef struct { int16_t at[SHORT_LANES]; } shorts;
typedef struct { float at[FLOAT_LANES]; } floats;
typedef int32_t ints;

TB_INLINE shorts shorts_widen(const int8_t *from) {
    shorts x;
    EACH(SHORT_LANES) x.at[i] = from[i];
    return x;
}

TB_INLINE shorts shorts_widen_eight(int64_t bytes) {
    shorts x = {{0}};
#ifdef TB_X86 /* GCC would pass the bytes through memory, and stall */
    const __m128i eight = _mm_cvtsi64_si128(bytes);
    _mm_storeu_si128((__m128i *)x.at, _mm_srai_epi16(_mm_unpacklo_epi8(eight, eight), 8));
#else
    int8_t eight[8];
    memcpy(eight, &bytes, sizeof eight);
    EACH(8) x.at[i] = eight[i];
#endif
    return x;
}

TB_INLINE shorts shorts_load(const int16_t *from) {
    shorts x;
    memcpy(&x, from, sizeof x);
    return x;
}

TB_INLINE void shorts_store(int16_t *to, shorts x) { memcpy(to, &x, sizeof x); }

TB_INLINE shorts shorts_fill(int16_t value) {
    shorts x;
    EACH(SHORT_LANES) x.at[i] = value;
    return x;
}

TB_INLINE shorts shorts_add(shorts x, shorts y) {
    EACH(SHORT_LANES) x.at[i] = (int16_t)(x.at[i] + y.at[i]);
    return x;
}

TB_INLINE shorts shorts_max(shorts x, shorts y) {
    EACH(SHORT_LANES) x.at[i] = x.at[i] > y.at[i] ? x.at[i] : y.at[i];
    return x;
}

TB_INLINE floats floats_zero(void) { return (floats){{0}}; }

TB_INLINE floats floats_load(const float *from) {
    floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

TB_INLINE floats floats_add(floats x, floats y) {
    EACH(FLOAT_LANES) x.at[i] += y.at[i];
    return x;
}

TB_INLINE floats floats_add_products(floats x, floats a, floats b) {
    EACH(FLOAT_LANES) x.at[i] += a.at[i] * b.at[i];
    return x;
}

TB_INLINE void floats_store_totals(float *to, const floats *x) {
    for (size_t k = 0; k < 4; k++) to[k] = (x[k].at[0] + x[k].at[2]) + (x[k].at[1] + x[k].at[3]);
}

TB_INLINE ints ints_zero(void) { return 0; }

TB_INLINE ints ints_add_products(ints x, const int8_t *weights, const int8_t *levels) {
    int16_t sums[16] = {0};
    for (size_t at = 0; at < SCREEN_RUN; at += 16)
        EACH(16) sums[i] = (int16_t)(sums[i] + weights[at + i] * (uint8_t)levels[at + i]);
    EACH(16) x += sums[i];
    return x;
}

TB_INLINE void ints_store_totals(int32_t *to, const ints *x) { memcpy(to, x, 4 * sizeof *x); }

/* Bit number `bit` of each of TB_WINDOW bytes. */
TB_INLINE uint64_t gather_bit(const uint8_t *flags, unsigned bit) {
    uint64_t bits = 0;
    for (size_t i = 0; i < TB_WINDOW / 8; i++) {
        uint64_t eight = load64(flags + 8 * i) >> bit & UINT64_C(0x0101010101010101);
        bits |= eight * UINT64_C(0x0102040810204080) >> 56 << 8 * i;
    }
    return bits;
}

TB_INLINE byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered) {
    uint8_t bytes[TB_WINDOW], flags[TB_WINDOW];
    copy_window(bytes, text, size);
    EACH(TB_WINDOW) {
        uint8_t c = bytes[i];
        uint8_t letter = (uint8_t)((c | 0x20) - 'a') < 26, digit = (uint8_t)(c - '0') < 10;
        uint8_t visible = (uint8_t)(c - '!') <= '~' - '!';
        lowered[i] = (uint8_t)(c | letter << 5);
        flags[i] = (uint8_t)(letter | digit | visible << 1 | (c & 0x80));
    }
    return (byte_classes){gather_bit(flags, 0), gather_bit(flags, 1), gather_bit(flags, 7)};
}

#define pass_plain pass_blocks

#include "../text/scan_template.h"
#include "score_template.h"

const tb_kernel tb_baseline_kernel = {"baseline", &scanner, SCORING};
