/* Loops between narrow integers and floats, compiled once for each kernel.
 *
 * Their lengths are multiples of TB_LANES. Compilers vectorise the plain ones, except for
 * WebAssembly, where Clang converts lane by lane. */

/* A filter's sum over the `n` positions since its total was last carried. */
TB_INLINE uint16_t sum_of(int16_t total, int16_t bias, size_t n) {
    return (uint16_t)(total + bias * (int16_t)n);
}

#ifndef TB_WASM

/* Writes each filter's sum over `n` positions, times `scale`. */
TARGET TB_INLINE void scale_sums(float *to, const int16_t *totals, const int16_t *biases, size_t n,
                                 float scale, size_t n_filters) {
    for (size_t i = 0; i < n_filters; i++) to[i] = sum_of(totals[i], biases[i], n) * scale;
}

/* Rounds each feature times `scale`, which is from 0 to 127, and sums the squares. */
TARGET TB_INLINE int32_t round_to_levels(int8_t *restrict levels, const float *restrict features,
                                         float scale, size_t n) {
    int32_t squares = 0;
    for (size_t i = 0; i < n; i++) levels[i] = (int8_t)(int32_t)(features[i] * scale + 0.5f);
    for (size_t i = 0; i < n; i++) squares += levels[i] * levels[i];
    return squares;
}

#else

#include <wasm_simd128.h>

/* Floats from 2^23 are one apart, so their low bits are an integer. That is quicker than
 * WebAssembly's conversions, which must allow for any value. */
#define WHOLE_FLOATS wasm_f32x4_const_splat(1 << 23)

TB_INLINE v128_t scaled(v128_t integers, float scale) {
    const v128_t exact = wasm_f32x4_sub(wasm_v128_or(integers, WHOLE_FLOATS), WHOLE_FLOATS);
    return wasm_f32x4_mul(exact, wasm_f32x4_splat(scale));
}

TB_INLINE void scale_sums(float *to, const int16_t *totals, const int16_t *biases, size_t n,
                          float scale, size_t n_filters) {
    const v128_t times = wasm_i16x8_splat((int16_t)n);
    for (size_t i = 0; i < n_filters; i += 8) {
        const v128_t added = wasm_i16x8_mul(wasm_v128_load(biases + i), times);
        const v128_t sums = wasm_i16x8_add(wasm_v128_load(totals + i), added);
        wasm_v128_store(to + i, scaled(wasm_u32x4_extend_low_u16x8(sums), scale));
        wasm_v128_store(to + i + 4, scaled(wasm_u32x4_extend_high_u16x8(sums), scale));
    }
}

TB_INLINE v128_t rounded(const float *features, float scale) {
    const v128_t exact = wasm_f32x4_mul(wasm_v128_load(features), wasm_f32x4_splat(scale));
    return wasm_i32x4_sub(wasm_f32x4_add(exact, WHOLE_FLOATS), WHOLE_FLOATS);
}

TB_INLINE int32_t round_to_levels(int8_t *restrict levels, const float *restrict features,
                                  float scale, size_t n) {
    v128_t squares = wasm_i32x4_const_splat(0);
    for (size_t i = 0; i < n; i += 8) {
        const v128_t eight =
            wasm_i16x8_narrow_i32x4(rounded(features + i, scale), rounded(features + i + 4, scale));
        wasm_v128_store64_lane(levels + i, wasm_i8x16_narrow_i16x8(eight, eight), 0);
        squares = wasm_i32x4_add(squares, wasm_i32x4_dot_i16x8(eight, eight));
    }
    return wasm_i32x4_extract_lane(squares, 0) + wasm_i32x4_extract_lane(squares, 1) +
           wasm_i32x4_extract_lane(squares, 2) + wasm_i32x4_extract_lane(squares, 3);
}

#endif
