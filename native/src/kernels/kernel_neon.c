#include "kernel.h"

#ifdef TB_NEON

#include <arm_neon.h>

#define TARGET

enum { SHORT_LANES = 16, FLOAT_LANES = 4, POOLED_VECTORS = 4, SCREEN_RUN = 128 };

typedef struct { int16x8_t low, high; } shorts;
typedef float32x4_t floats;
typedef int32x4_t ints;

TB_INLINE shorts shorts_widen(const int8_t *from) {
    const int8x16_t bytes = vld1q_s8(from);
    return (shorts){vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
}

TB_INLINE shorts shorts_widen_eight(int64_t bytes) {
    return (shorts){vmovl_s8(vcreate_s8((uint64_t)bytes)), vdupq_n_s16(0)};
}

TB_INLINE shorts shorts_load(const int16_t *from) {
    return (shorts){vld1q_s16(from), vld1q_s16(from + 8)};
}

TB_INLINE void shorts_store(int16_t *to, shorts x) {
    vst1q_s16(to, x.low);
    vst1q_s16(to + 8, x.high);
}

TB_INLINE shorts shorts_fill(int16_t value) {
    return (shorts){vdupq_n_s16(value), vdupq_n_s16(value)};
}

TB_INLINE shorts shorts_add(shorts x, shorts y) {
    return (shorts){vaddq_s16(x.low, y.low), vaddq_s16(x.high, y.high)};
}

TB_INLINE shorts shorts_max(shorts x, shorts y) {
    return (shorts){vmaxq_s16(x.low, y.low), vmaxq_s16(x.high, y.high)};
}

#define floats_zero() vdupq_n_f32(0)
#define floats_load vld1q_f32
#define floats_add vaddq_f32
#define floats_add_products vfmaq_f32
#define ints_zero() vdupq_n_s32(0)

TB_INLINE void floats_store_totals(float *to, const floats *x) {
    vst1q_f32(to, vpaddq_f32(vpaddq_f32(x[0], x[1]), vpaddq_f32(x[2], x[3])));
}

TB_INLINE ints ints_add_products(ints x, const int8_t *weights, const int8_t *levels) {
    shorts sums = shorts_fill(0);
    for (size_t i = 0; i < SCREEN_RUN; i += 16) {
        const int8x16_t a = vld1q_s8(weights + i), b = vld1q_s8(levels + i);
        sums.low = vmlal_s8(sums.low, vget_low_s8(a), vget_low_s8(b));
        sums.high = vmlal_high_s8(sums.high, a, b);
    }
    return vpadalq_s16(vpadalq_s16(x, sums.low), sums.high);
}

TB_INLINE void ints_store_totals(int32_t *to, const ints *x) {
    vst1q_s32(to, vpaddq_s32(vpaddq_s32(x[0], x[1]), vpaddq_s32(x[2], x[3])));
}

TB_INLINE uint8x16_t between(uint8x16_t bytes, uint8_t first, uint8_t last) {
    return vcleq_u8(vsubq_u8(bytes, vdupq_n_u8(first)), vdupq_n_u8((uint8_t)(last - first)));
}

/* The top bit of each of 64 bytes, which vld4q_u8 has dealt out among four vectors. */
TB_INLINE uint64_t top_bits(const uint8x16_t *dealt) {
    const uint8x16_t low = vsriq_n_u8(dealt[1], dealt[0], 1);
    const uint8x16_t four = vsriq_n_u8(vsriq_n_u8(dealt[3], dealt[2], 1), low, 2);
    const uint8x8_t eight = vshrn_n_u16(vreinterpretq_u16_u8(vsriq_n_u8(four, four, 4)), 4);
    return vget_lane_u64(vreinterpret_u64_u8(eight), 0);
}

TB_INLINE byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered) {
    if (size < TB_WINDOW) {
        copy_window(lowered, text, size);
        text = lowered;
    }
    uint8x16x4_t dealt = vld4q_u8(text);
    uint8x16_t joiner[4], visible[4], bytes[4];
    for (size_t k = 0; k < 4; k++) {
        bytes[k] = dealt.val[k];
        const uint8x16_t lower = vorrq_u8(bytes[k], vdupq_n_u8(0x20));
        const uint8x16_t letter = between(lower, 'a', 'z');
        joiner[k] = vorrq_u8(letter, between(bytes[k], '0', '9'));
        visible[k] = between(bytes[k], '!', '~');
        dealt.val[k] = vbslq_u8(letter, lower, bytes[k]);
    }
    vst4q_u8(lowered, dealt);
    return (byte_classes){top_bits(joiner), top_bits(visible), top_bits(bytes)};
}

TB_INLINE const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end) {
    if (end - text <= 16) return text;
    for (const uint8_t *last = end - 17;; text = last - text > 16 ? text + 16 : last) {
#define EQUAL(x, c) vceqq_u8(x, vdupq_n_u8(c))
        const uint8x16_t bytes = vld1q_u8(text), next = vld1q_u8(text + 1);
        const uint8x16_t is_word = vcgeq_s8(vreinterpretq_s8_u8(next), vdupq_n_s8('A'));
        const uint8x16_t link = vorrq_u8(vandq_u8(EQUAL(bytes, '.'), is_word),
                                         vandq_u8(EQUAL(bytes, ':'), EQUAL(next, '/')));
        const uint8x16_t signs = vorrq_u8(vorrq_u8(EQUAL(bytes, '<'), EQUAL(bytes, '&')), link);
#undef EQUAL
        const uint8x8_t nibbles = vshrn_n_u16(vreinterpretq_u16_u8(signs), 4);
        const uint64_t bits = vget_lane_u64(vreinterpret_u64_u8(nibbles), 0);
        if (bits) return text + lowest_bit(bits) / 4;
        if (text == last) return end;
    }
}

#include "../text/scan_template.h"
#include "score_template.h"

const tb_kernel tb_neon_kernel = {"neon", &scanner, SCORING};

#endif
