#include "kernel.h"

#ifdef TB_X86

#include <immintrin.h>

#define TARGET TB_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,bmi,bmi2")

enum { SHORT_LANES = 32, FLOAT_LANES = 16 };

typedef __m512i shorts;
typedef __m512 floats;

#define shorts_widen(from) _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)(from)))
#define shorts_load _mm512_loadu_si512
#define shorts_store _mm512_storeu_si512
#define shorts_fill _mm512_set1_epi16
#define shorts_add _mm512_add_epi16
#define shorts_max _mm512_max_epi16
#define floats_zero _mm512_setzero_ps
#define floats_add _mm512_add_ps
#define floats_add_products(x, a, b) _mm512_fmadd_ps(_mm512_loadu_ps(a), _mm512_loadu_ps(b), x)
#define floats_total _mm512_reduce_add_ps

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

#include "scan_template.h"
#include "score_template.h"

const tb_kernel tb_avx512_kernel = {"avx512", &scanner, score, activate, choose};

#endif
