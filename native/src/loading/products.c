/* The lookup table's rows: every token's embedding times every tap, scaled and rounded.
 *
 * The sums are of integers, and so exact. Two multiplications in float32 follow, with no addition
 * that a compiler could fuse with them, and then rounding to even. So every build gives the same
 * bytes. */
#include <math.h>

#include "loader.h"

#if defined(__FAST_MATH__) || defined(_M_FP_FAST)
#error "Build this library without -ffast-math or /fp:fast, which would change its results."
#endif

enum {
    STRIP = 16, /* filters that are multiplied at once, at one tap */
    CHUNK = 64, /* tokens, whose embeddings stay in the first-level cache for all the strips */
};

/* Each pair of dimensions is multiplied at once, so an odd number of them is padded with a zero. */
typedef struct {
    size_t column;       /* where its entries are in a row */
    float scales[STRIP]; /* 0 for padding */
    int16_t *weights;    /* (n_pairs, STRIP, 2) */
} strip;

typedef struct {
    const int16_t *embeddings; /* (CHUNK, n_pairs, 2) */
    float scales[CHUNK];
    size_t n_tokens, n_pairs, row_bytes;
    int8_t *rows;
} chunk;

#if defined(TB_X86)

#include <immintrin.h>

#define BOTH(pair) (int)load32((const uint8_t *)(pair))

#define MULTIPLY multiply_avx2
#define TARGET TB_TARGET("avx2")
#define LANES 8
#define ints __m256i
#define ints_zero _mm256_setzero_si256
#define ints_add_products(sums, pairs, pair)                                            \
    _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_loadu_si256((const ints *)(pairs)), \
                                             _mm256_set1_epi32(BOTH(pair))))
#define ints_store_rounded store_rounded_avx2

TARGET TB_INLINE void store_rounded_avx2(int32_t *to, ints sums, float scale, const float *scales) {
    __m256 x = _mm256_mul_ps(_mm256_cvtepi32_ps(sums), _mm256_set1_ps(scale));
    x = _mm256_mul_ps(x, _mm256_loadu_ps(scales));
    x = _mm256_min_ps(_mm256_max_ps(x, _mm256_set1_ps(-127)), _mm256_set1_ps(127));
    _mm256_storeu_si256((__m256i *)to, _mm256_cvtps_epi32(x));
}

#include "products_template.h"

#define LANES 4
#define ints __m128i
#define ints_zero _mm_setzero_si128
#define ints_add_products(sums, pairs, pair)                                   \
    _mm_add_epi32(sums, _mm_madd_epi16(_mm_loadu_si128((const ints *)(pairs)), \
                                       _mm_set1_epi32(BOTH(pair))))

TB_INLINE void ints_store_rounded(int32_t *to, ints sums, float scale, const float *scales) {
    __m128 x = _mm_mul_ps(_mm_cvtepi32_ps(sums), _mm_set1_ps(scale));
    x = _mm_mul_ps(x, _mm_loadu_ps(scales));
    x = _mm_min_ps(_mm_max_ps(x, _mm_set1_ps(-127)), _mm_set1_ps(127));
    _mm_storeu_si128((__m128i *)to, _mm_cvtps_epi32(x));
}

#elif defined(TB_NEON)

#include <arm_neon.h>

#define LANES 4
#define ints int32x4_t
#define ints_zero() vdupq_n_s32(0)

TB_INLINE ints ints_add_products(ints sums, const int16_t *pairs, const int16_t *pair) {
    const int16x4x2_t weights = vld2_s16(pairs);
    return vmlal_n_s16(vmlal_n_s16(sums, weights.val[0], pair[0]), weights.val[1], pair[1]);
}

TB_INLINE void ints_store_rounded(int32_t *to, ints sums, float scale, const float *scales) {
    const float32x4_t x = vmulq_f32(vmulq_n_f32(vcvtq_f32_s32(sums), scale), vld1q_f32(scales));
    vst1q_s32(to, vcvtnq_s32_f32(vminq_f32(vmaxq_f32(x, vdupq_n_f32(-127)), vdupq_n_f32(127))));
}

#elif defined(TB_WASM)

#include <wasm_simd128.h>

#define LANES 4
#define ints v128_t
#define ints_zero() wasm_i32x4_splat(0)
#define ints_add_products(sums, pairs, pair) \
    wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(wasm_v128_load(pairs), wasm_v128_load32_splat(pair)))

TB_INLINE void ints_store_rounded(int32_t *to, ints sums, float scale, const float *scales) {
    v128_t x = wasm_f32x4_mul(wasm_f32x4_convert_i32x4(sums), wasm_f32x4_splat(scale));
    x = wasm_f32x4_mul(x, wasm_v128_load(scales));
    x = wasm_f32x4_pmin(wasm_f32x4_pmax(x, wasm_f32x4_splat(-127)), wasm_f32x4_splat(127));
    wasm_v128_store(to, wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_nearest(x)));
}

#else

#define LANES 1
#define ints int32_t
#define ints_zero() 0
#define ints_add_products(sums, pairs, pair) \
    ((sums) + (pairs)[0] * (pair)[0] + (pairs)[1] * (pair)[1])

TB_INLINE void ints_store_rounded(int32_t *to, ints sum, float scale, const float *scales) {
    /* Each store rounds to float32, even on a processor whose registers are wider. */
    volatile float x = (float)sum * scale;
    x = x * *scales;
    *to = x < -127 ? -127 : x > 127 ? 127 : (int32_t)lrintf(x);
}

#endif

#define MULTIPLY multiply_baseline
#define TARGET
#include "products_template.h"

/* Lays out one tap of up to STRIP filters of a group, from its filter `first`. */
static void fill_strip(strip *to, const tb_tensor *group, size_t first, size_t tap,
                       const uint8_t *group_scales) {
    const size_t width = group->shape[1], dim = group->shape[2], n_left = group->shape[0] - first;
    const size_t n_filters = n_left < STRIP ? n_left : STRIP;
    memcpy(to->scales, group_scales + first * sizeof(float), n_filters * sizeof(float));
    for (size_t lane = 0; lane < n_filters; lane++) {
        const int8_t *weights = (const int8_t *)group->data + ((first + lane) * width + tap) * dim;
        for (size_t i = 0; i < dim; i++)
            to->weights[(i / 2 * STRIP + lane) * 2 + i % 2] = weights[i];
    }
}

/* The strips that hold any filter, in the order of their columns. NULL if memory is short. */
static strip *make_strips(tb_memory *memory, const tb_student *student, size_t n_pairs,
                          size_t *n_strips) {
    size_t n = 0;
    for (size_t g = 0; g < student->n_groups; g++)
        n += (student->groups[g]->shape[0] + STRIP - 1) / STRIP * student->groups[g]->shape[1];
    strip *strips = tb_allocate(memory, n * sizeof *strips), *next = strips;
    int16_t *weights = tb_allocate(memory, n * n_pairs * STRIP * 2 * sizeof *weights);
    if (!strips || !weights) return NULL;

    const uint8_t *scales = student->table_scales->data;
    for (size_t g = 0, column = 0; g < student->n_groups; g++) {
        const tb_tensor *group = student->groups[g];
        const size_t n_filters = group->shape[0];
        for (size_t block = 0; block < n_filters; block += TB_LANES)
            for (size_t tap = 0; tap < group->shape[1]; tap++, column += TB_LANES)
                for (size_t lane = 0; lane < TB_LANES && block + lane < n_filters; lane += STRIP) {
                    *next = (strip){.column = column + lane, .weights = weights};
                    fill_strip(next++, group, block + lane, tap, scales);
                    weights += n_pairs * STRIP * 2;
                }
        scales += n_filters * sizeof(float);
    }
    *n_strips = n;
    return strips;
}

tb_reason tb_compute_rows(tb_file *file, const tb_student *student, const tb_kernel *kernel,
                          int8_t *rows, size_t row_bytes) {
    void (*multiply)(const chunk *, const strip *) = multiply_baseline;
#ifdef TB_X86
    if (!strncmp(kernel->name, "avx", 3)) multiply = multiply_avx2;
#endif
    (void)kernel;
    const size_t n_tokens = student->embeddings->shape[0], dim = student->embeddings->shape[1];
    const size_t n_pairs = (dim + 1) / 2;
    size_t n_strips = 0;
    const strip *strips = make_strips(&file->memory, student, n_pairs, &n_strips);
    int16_t *widened = tb_allocate(&file->memory, CHUNK * n_pairs * 2 * sizeof *widened);
    REQUIRE(strips && widened, TB_OUT_OF_MEMORY);

    chunk tokens = {.embeddings = widened, .n_pairs = n_pairs, .row_bytes = row_bytes};
    for (size_t first = 0; first < n_tokens; first += CHUNK) {
        tokens.n_tokens = n_tokens - first < CHUNK ? n_tokens - first : CHUNK;
        tokens.rows = rows + first * row_bytes;
        for (size_t t = 0; t < tokens.n_tokens; t++) {
            const int8_t *embedding = (const int8_t *)student->embeddings->data + (first + t) * dim;
            for (size_t i = 0; i < dim; i++) widened[t * 2 * n_pairs + i] = embedding[i];
            tokens.scales[t] = float_at(student->embedding_scales, first + t);
        }
        for (size_t s = 0; s < n_strips; s++) multiply(&tokens, &strips[s]);
    }
    return NULL;
}
