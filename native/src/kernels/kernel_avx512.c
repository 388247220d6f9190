#include "kernel.h"

#ifdef TB_X86

#include <immintrin.h>

#define TARGET TB_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi,bmi2")

enum { SHORT_LANES = 32, FLOAT_LANES = 16, POOLED_VECTORS = 2, SCREEN_RUN = 128 };

typedef __m512i shorts, ints;
typedef __m512 floats;

#define shorts_widen(from) _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)(from)))
#define shorts_widen_eight(bytes) _mm512_cvtepi8_epi16(_mm256_set_epi64x(0, 0, 0, bytes))
#define shorts_load _mm512_loadu_si512
#define shorts_store _mm512_storeu_si512
#define shorts_fill _mm512_set1_epi16
#define shorts_add _mm512_add_epi16
#define shorts_max _mm512_max_epi16
#define floats_zero _mm512_setzero_ps
#define floats_load _mm512_loadu_ps
#define floats_add _mm512_add_ps
#define floats_add_products(x, a, b) _mm512_fmadd_ps(a, b, x)
#define ints_zero _mm512_setzero_si512
#define ints_add _mm512_add_epi32

TARGET TB_INLINE void floats_store_totals(float *to, const floats *x) {
    floats ab = _mm512_add_ps(_mm512_unpacklo_ps(x[0], x[1]), _mm512_unpackhi_ps(x[0], x[1]));
    floats cd = _mm512_add_ps(_mm512_unpacklo_ps(x[2], x[3]), _mm512_unpackhi_ps(x[2], x[3]));
    floats all = _mm512_add_ps(_mm512_shuffle_ps(ab, cd, 0x44), _mm512_shuffle_ps(ab, cd, 0xEE));
    __m256 eight = _mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps(all, 1));
    _mm_storeu_ps(to, _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1)));
}

TARGET TB_INLINE ints ints_add_products(ints x, const int8_t *weights, const int8_t *levels) {
    shorts sums = shorts_fill(0);
    for (size_t i = 0; i < SCREEN_RUN; i += 64) {
        shorts pairs = _mm512_maddubs_epi16(shorts_load(levels + i), shorts_load(weights + i));
        sums = shorts_add(sums, pairs);
    }
    return ints_add(x, _mm512_madd_epi16(sums, shorts_fill(1)));
}

TARGET TB_INLINE void ints_store_totals(int32_t *to, const ints *x) {
    ints ab = ints_add(_mm512_unpacklo_epi32(x[0], x[1]), _mm512_unpackhi_epi32(x[0], x[1]));
    ints cd = ints_add(_mm512_unpacklo_epi32(x[2], x[3]), _mm512_unpackhi_epi32(x[2], x[3]));
    ints all = ints_add(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd));
    __m256i high = _mm512_extracti64x4_epi64(all, 1);
    __m256i eight = _mm256_add_epi32(_mm512_castsi512_si256(all), high);
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    _mm_storeu_si128((__m128i *)to, four);
}

TARGET TB_INLINE uint64_t between(__m512i bytes, char first, char last) {
    return _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, _mm512_set1_epi8(first)),
                                  _mm512_set1_epi8((char)(last - first)));
}

TARGET TB_INLINE byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered) {
    __m512i bytes = _mm512_maskz_loadu_epi8(low_bits(size), text);
    bytes = _mm512_mask_add_epi8(bytes, between(bytes, 'A', 'Z'), bytes, _mm512_set1_epi8(0x20));
    _mm512_storeu_si512(lowered, bytes);
    return (byte_classes){between(bytes, 'a', 'z') | between(bytes, '0', '9'),
                          between(bytes, '!', '~'), _mm512_movepi8_mask(bytes)};
}

/* Windows overlap by a byte, since a sign depends on the byte after it. */
TARGET TB_INLINE const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end) {
    for (;; text += TB_WINDOW - 1) {
        const size_t left = (size_t)(end - text);
        const uint64_t inside = low_bits(left < TB_WINDOW ? left : TB_WINDOW);
        __m512i bytes = _mm512_maskz_loadu_epi8(inside, text);
#define EQUAL(c) _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(c))
        uint64_t is_word = _mm512_cmpge_epi8_mask(bytes, _mm512_set1_epi8('A'));
        uint64_t links = (EQUAL('.') & is_word >> 1) | (EQUAL(':') & (uint64_t)EQUAL('/') >> 1);
        uint64_t signs = EQUAL('<') | EQUAL('&') | links;
#undef EQUAL
        if (signs) return text + lowest_bit(signs);
        if (left <= TB_WINDOW) return end;
    }
}

#include "../text/scan_template.h"
#include "score_template.h"

const tb_kernel tb_avx512_kernel = {"avx512", &scanner, SCORING};

#endif
