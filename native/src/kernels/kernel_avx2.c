#include "kernel.h"

#ifdef TB_X86

#include <immintrin.h>

#define TARGET TB_TARGET("avx2,fma,bmi,bmi2")

enum { SHORT_LANES = 16, FLOAT_LANES = 8, POOLED_VECTORS = 4, SCREEN_RUN = 128 };

typedef __m256i shorts, ints;
typedef __m256 floats;

#define shorts_widen(from) _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(from)))
#define shorts_widen_eight(bytes) \
    _mm256_zextsi128_si256(_mm_cvtepi8_epi16(_mm_cvtsi64_si128(bytes)))
#define shorts_load(from) _mm256_loadu_si256((const __m256i *)(from))
#define shorts_store(to, x) _mm256_storeu_si256((__m256i *)(to), x)
#define shorts_fill _mm256_set1_epi16
#define shorts_add _mm256_add_epi16
#define shorts_max _mm256_max_epi16
#define floats_zero _mm256_setzero_ps
/* GCC would repeat an ordinary load in every product that uses it. */
#define floats_load(from) _mm256_castsi256_ps(_mm256_lddqu_si256((const __m256i *)(from)))
#define floats_add _mm256_add_ps
#define floats_add_products(x, a, b) _mm256_fmadd_ps(a, b, x)
#define ints_zero _mm256_setzero_si256
#define ints_add _mm256_add_epi32

TARGET TB_INLINE void floats_store_totals(float *to, const floats *x) {
    floats ab = _mm256_add_ps(_mm256_unpacklo_ps(x[0], x[1]), _mm256_unpackhi_ps(x[0], x[1]));
    floats cd = _mm256_add_ps(_mm256_unpacklo_ps(x[2], x[3]), _mm256_unpackhi_ps(x[2], x[3]));
    floats all = _mm256_add_ps(_mm256_shuffle_ps(ab, cd, 0x44), _mm256_shuffle_ps(ab, cd, 0xEE));
    _mm_storeu_ps(to, _mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps(all, 1)));
}

TARGET TB_INLINE ints ints_add_products(ints x, const int8_t *weights, const int8_t *levels) {
    shorts sums = shorts_fill(0);
    for (size_t i = 0; i < SCREEN_RUN; i += 32) {
        shorts pairs = _mm256_maddubs_epi16(shorts_load(levels + i), shorts_load(weights + i));
        sums = shorts_add(sums, pairs);
    }
    return ints_add(x, _mm256_madd_epi16(sums, shorts_fill(1)));
}

TARGET TB_INLINE void ints_store_totals(int32_t *to, const ints *x) {
    ints ab = ints_add(_mm256_unpacklo_epi32(x[0], x[1]), _mm256_unpackhi_epi32(x[0], x[1]));
    ints cd = ints_add(_mm256_unpacklo_epi32(x[2], x[3]), _mm256_unpackhi_epi32(x[2], x[3]));
    ints all = ints_add(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd));
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    _mm_storeu_si128((__m128i *)to, four);
}

/* The range is moved to the bottom of the signed bytes, so that one comparison tests it. */
TARGET TB_INLINE __m256i between(__m256i bytes, int first, int last) {
    return _mm256_cmpgt_epi8(_mm256_set1_epi8((char)(last - first - 127)),
                             _mm256_add_epi8(bytes, _mm256_set1_epi8((char)(128 - first))));
}

TARGET TB_INLINE uint64_t top_bits(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }

TARGET TB_INLINE byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered) {
    if (size < TB_WINDOW) {
        copy_window(lowered, text, size);
        text = lowered;
    }
    byte_classes is = {0, 0, 0};
    for (size_t at = 0; at < TB_WINDOW; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + at));
        __m256i case_bit = _mm256_set1_epi8(0x20);
        __m256i letter = between(_mm256_or_si256(bytes, case_bit), 'a', 'z');
        shorts_store(lowered + at, _mm256_or_si256(bytes, _mm256_and_si256(letter, case_bit)));
        __m256i joiner = _mm256_or_si256(letter, between(bytes, '0', '9'));
        is.joiner |= top_bits(joiner) << at;
        is.visible |= top_bits(between(bytes, '!', '~')) << at;
        is.beyond_ascii |= top_bits(bytes) << at;
    }
    return is;
}

TARGET TB_INLINE const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end) {
    if (end - text <= 32) return pass_blocks(text, end);
    for (const uint8_t *last = end - 33;; text = last - text > 32 ? text + 32 : last) {
#define EQUAL(x, c) _mm256_cmpeq_epi8(x, _mm256_set1_epi8(c))
        __m256i bytes = _mm256_loadu_si256((const __m256i *)text);
        __m256i next = _mm256_loadu_si256((const __m256i *)(text + 1));
        __m256i is_word = _mm256_cmpgt_epi8(next, _mm256_set1_epi8('A' - 1));
        __m256i link = _mm256_or_si256(_mm256_and_si256(EQUAL(bytes, '.'), is_word),
                                       _mm256_and_si256(EQUAL(bytes, ':'), EQUAL(next, '/')));
        __m256i markup = _mm256_or_si256(EQUAL(bytes, '<'), EQUAL(bytes, '&'));
        uint64_t signs = top_bits(_mm256_or_si256(markup, link));
#undef EQUAL
        if (signs) return text + lowest_bit(signs);
        if (text == last) return end;
    }
}

#include "../text/scan_template.h"
#include "score_template.h"

const tb_kernel tb_avx2_kernel = {"avx2", &scanner, SCORING};

#endif
