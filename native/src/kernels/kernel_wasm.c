/* WebAssembly's 128-bit vectors, which a compiler uses when it is given -msimd128. */
#include "kernel.h"

#ifdef TB_WASM

#include <wasm_simd128.h>

#define TARGET

/* V8 makes all the loads of a loop before it uses any, so a longer one would spill registers. */
enum { SHORT_LANES = 16, FLOAT_LANES = 4, POOLED_VECTORS = 1, SCREEN_RUN = 16 };

typedef struct { v128_t low, high; } shorts;
typedef v128_t floats, ints;

TB_INLINE shorts shorts_widen(const int8_t *from) {
    return (shorts){wasm_i16x8_load8x8(from), wasm_i16x8_load8x8(from + 8)};
}

TB_INLINE shorts shorts_widen_eight(int64_t bytes) {
    v128_t all = wasm_i64x2_splat(bytes);
    __asm__("" : "+r"(all)); /* or Clang would make a slow shuffle of the two steps */
    return (shorts){wasm_i16x8_extend_low_i8x16(all), wasm_i16x8_splat(0)};
}

TB_INLINE shorts shorts_load(const int16_t *from) {
    return (shorts){wasm_v128_load(from), wasm_v128_load(from + 8)};
}

TB_INLINE void shorts_store(int16_t *to, shorts x) {
    wasm_v128_store(to, x.low);
    wasm_v128_store(to + 8, x.high);
}

TB_INLINE shorts shorts_fill(int16_t value) {
    return (shorts){wasm_i16x8_splat(value), wasm_i16x8_splat(value)};
}

TB_INLINE shorts shorts_add(shorts x, shorts y) {
    return (shorts){wasm_i16x8_add(x.low, y.low), wasm_i16x8_add(x.high, y.high)};
}

TB_INLINE shorts shorts_max(shorts x, shorts y) {
    return (shorts){wasm_i16x8_max(x.low, y.low), wasm_i16x8_max(x.high, y.high)};
}

#define floats_zero() wasm_f32x4_const_splat(0)
#define floats_load wasm_v128_load
#define floats_add wasm_f32x4_add
#define floats_add_products(x, a, b) wasm_f32x4_add(x, wasm_f32x4_mul(a, b))
#define ints_zero() wasm_i32x4_const_splat(0)

/* The sums of neighbouring lanes of `a`, and then of `b`. */
#define PAIRS(add, a, b) \
    add(wasm_i32x4_shuffle(a, b, 0, 2, 4, 6), wasm_i32x4_shuffle(a, b, 1, 3, 5, 7))

TB_INLINE void floats_store_totals(float *to, const floats *x) {
    const floats ab = PAIRS(wasm_f32x4_add, x[0], x[1]), cd = PAIRS(wasm_f32x4_add, x[2], x[3]);
    wasm_v128_store(to, PAIRS(wasm_f32x4_add, ab, cd));
}

TB_INLINE ints ints_add_products(ints x, const int8_t *weights, const int8_t *levels) {
    for (size_t i = 0; i < SCREEN_RUN; i += 8) {
        const v128_t a = wasm_i16x8_load8x8(weights + i), b = wasm_i16x8_load8x8(levels + i);
        x = wasm_i32x4_add(x, wasm_i32x4_dot_i16x8(a, b));
    }
    return x;
}

TB_INLINE void ints_store_totals(int32_t *to, const ints *x) {
    const ints ab = PAIRS(wasm_i32x4_add, x[0], x[1]), cd = PAIRS(wasm_i32x4_add, x[2], x[3]);
    wasm_v128_store(to, PAIRS(wasm_i32x4_add, ab, cd));
}

/* The range is moved to the bottom of the signed bytes, so that one comparison tests it. */
TB_INLINE v128_t between(v128_t bytes, int first, int last) {
    return wasm_i8x16_lt(wasm_i8x16_add(bytes, wasm_i8x16_splat((int8_t)(128 - first))),
                         wasm_i8x16_splat((int8_t)(last - first - 127)));
}

TB_INLINE uint64_t top_bits(v128_t bytes) { return wasm_i8x16_bitmask(bytes); }

TB_INLINE byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered) {
    if (size < TB_WINDOW) {
        copy_window(lowered, text, size);
        text = lowered;
    }
    byte_classes is = {0, 0, 0};
    for (size_t at = 0; at < TB_WINDOW; at += 16) {
        v128_t bytes = wasm_v128_load(text + at);
        v128_t case_bit = wasm_v128_and(between(bytes, 'A', 'Z'), wasm_i8x16_splat(0x20));
        bytes = wasm_v128_or(bytes, case_bit);
        wasm_v128_store(lowered + at, bytes);
        v128_t joiner = wasm_v128_or(between(bytes, 'a', 'z'), between(bytes, '0', '9'));
        is.joiner |= top_bits(joiner) << at;
        is.visible |= top_bits(between(bytes, '!', '~')) << at;
        is.beyond_ascii |= top_bits(bytes) << at;
    }
    return is;
}

TB_INLINE const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end) {
    if (end - text <= 16) return text;
    for (const uint8_t *last = end - 17;; text = last - text > 16 ? text + 16 : last) {
#define EQUAL(x, c) wasm_i8x16_eq(x, wasm_i8x16_splat(c))
        v128_t bytes = wasm_v128_load(text), next = wasm_v128_load(text + 1);
        v128_t is_word = wasm_i8x16_gt(next, wasm_i8x16_splat('A' - 1));
        v128_t link = wasm_v128_or(wasm_v128_and(EQUAL(bytes, '.'), is_word),
                                   wasm_v128_and(EQUAL(bytes, ':'), EQUAL(next, '/')));
        v128_t markup = wasm_v128_or(EQUAL(bytes, '<'), EQUAL(bytes, '&'));
        uint64_t signs = top_bits(wasm_v128_or(markup, link));
#undef EQUAL
        if (signs) return text + lowest_bit(signs);
        if (text == last) return end;
    }
}

#include "../text/scan_template.h"
#include "score_template.h"

const tb_kernel tb_wasm_kernel = {"wasm", &scanner, SCORING};

#endif
