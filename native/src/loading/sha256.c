/* SHA-256, as FIPS 180-4 defines it, with the processor's own instructions where it has them. */
#include "loader.h"

enum { BLOCK = 64 };

/* The fractions of the first primes' square roots, and of their cube roots. */
static const uint32_t FIRST_STATE[8] = {
    0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19,
};
static const uint32_t ROUND_CONSTANTS[64] = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2,
};

#ifdef __ARM_FEATURE_SHA2

#include <arm_neon.h>

static void add_blocks(uint32_t *state, const uint8_t *bytes, size_t n_blocks) {
    uint32x4_t abcd = vld1q_u32(state), efgh = vld1q_u32(state + 4);
    for (; n_blocks; n_blocks--, bytes += BLOCK) {
        const uint32x4_t abcd_before = abcd, efgh_before = efgh;
#define WORDS(i) vreinterpretq_u32_u8(vrev32q_u8(vld1q_u8(bytes + 16 * i)))
        uint32x4_t w0 = WORDS(0), w1 = WORDS(1), w2 = WORDS(2), w3 = WORDS(3);
#undef WORDS
        for (size_t round = 0; round < 64; round += 4) {
            const uint32x4_t added = vaddq_u32(w0, vld1q_u32(ROUND_CONSTANTS + round));
            const uint32x4_t next = vsha256su1q_u32(vsha256su0q_u32(w0, w1), w2, w3), old = abcd;
            abcd = vsha256hq_u32(abcd, efgh, added);
            efgh = vsha256h2q_u32(efgh, old, added);
            w0 = w1, w1 = w2, w2 = w3, w3 = next;
        }
        abcd = vaddq_u32(abcd, abcd_before);
        efgh = vaddq_u32(efgh, efgh_before);
    }
    vst1q_u32(state, abcd);
    vst1q_u32(state + 4, efgh);
}

#else

#ifdef TB_X86

#include <immintrin.h>
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

static bool has_instructions(void) {
#ifdef _MSC_VER
    int highest[4], features[4];
    __cpuid(highest, 0);
    __cpuidex(features, 7, 0);
    return highest[0] >= 7 && features[1] >> 29 & 1;
#else
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && b >> 29 & 1;
#endif
}

TB_TARGET("sha,ssse3")
static void add_by_instructions(uint32_t *state, const uint8_t *bytes, size_t n_blocks) {
#define LOAD(from) _mm_loadu_si128((const __m128i *)(from))
    /* The instructions hold the state's words in this order. */
    static const uint8_t PLACES[8] = {5, 4, 1, 0, 7, 6, 3, 2};
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    uint32_t held[8];
    for (size_t i = 0; i < 8; i++) held[i] = state[PLACES[i]];
    __m128i abef = LOAD(held), cdgh = LOAD(held + 4);
    for (; n_blocks; n_blocks--, bytes += BLOCK) {
        const __m128i abef_before = abef, cdgh_before = cdgh;
#define WORDS(i) _mm_shuffle_epi8(LOAD(bytes + 16 * i), big_endian)
        __m128i w0 = WORDS(0), w1 = WORDS(1), w2 = WORDS(2), w3 = WORDS(3);
#undef WORDS
        for (size_t round = 0; round < 64; round += 4) {
            const __m128i added = _mm_add_epi32(w0, LOAD(ROUND_CONSTANTS + round));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, added);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_unpackhi_epi64(added, added));
            __m128i next = _mm_add_epi32(_mm_sha256msg1_epu32(w0, w1), _mm_alignr_epi8(w3, w2, 4));
            next = _mm_sha256msg2_epu32(next, w3);
            w0 = w1, w1 = w2, w2 = w3, w3 = next;
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    _mm_storeu_si128((__m128i *)held, abef);
    _mm_storeu_si128((__m128i *)(held + 4), cdgh);
    for (size_t i = 0; i < 8; i++) state[PLACES[i]] = held[i];
#undef LOAD
}

#endif

TB_INLINE uint32_t rotated(uint32_t x, int n) { return x >> n | x << (32 - n); }

static void add_block(uint32_t *state, const uint8_t *bytes) {
    uint32_t w[64];
    for (size_t i = 0; i < 16; i++, bytes += 4)
        w[i] = (uint32_t)bytes[0] << 24 | (uint32_t)(bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (size_t i = 0; i < 64; i++) {
        if (i >= 16) {
            const uint32_t x = w[i - 15], y = w[i - 2];
            w[i] = w[i - 16] + (rotated(x, 7) ^ rotated(x, 18) ^ x >> 3) + w[i - 7] +
                   (rotated(y, 17) ^ rotated(y, 19) ^ y >> 10);
        }
        const uint32_t first = h + ROUND_CONSTANTS[i] + w[i] + (g ^ (e & (f ^ g))) +
                               (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25));
        const uint32_t second =
            (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) | (c & (a | b)));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static void add_blocks(uint32_t *state, const uint8_t *bytes, size_t n_blocks) {
#ifdef TB_X86
    /* In a virtual machine, asking the processor takes as long as hashing a few kilobytes. */
    if (n_blocks > 64 && has_instructions()) {
        add_by_instructions(state, bytes, n_blocks);
        return;
    }
#endif
    for (; n_blocks; n_blocks--, bytes += BLOCK) add_block(state, bytes);
}

#endif

void tb_sha256_start(tb_sha256 *hash) {
    memcpy(hash->state, FIRST_STATE, sizeof FIRST_STATE);
    hash->size = 0;
}

void tb_sha256_add(tb_sha256 *hash, const void *data, size_t size) {
    for (const uint8_t *bytes = data; size;) {
        const size_t n_held = (size_t)(hash->size % BLOCK);
        size_t n = size < BLOCK - n_held ? size : BLOCK - n_held;
        if (n == BLOCK) {
            n = size - size % BLOCK;
            add_blocks(hash->state, bytes, n / BLOCK);
        } else {
            memcpy(hash->held + n_held, bytes, n);
            if (n_held + n == BLOCK) add_blocks(hash->state, hash->held, 1);
        }
        hash->size += n;
        bytes += n;
        size -= n;
    }
}

void tb_sha256_finish(tb_sha256 *hash, uint8_t *digest) {
    uint8_t n_bits[8];
    for (size_t i = 0; i < 8; i++) n_bits[i] = (uint8_t)(8 * hash->size >> (56 - 8 * i));
    tb_sha256_add(hash, "\x80", 1);
    while (hash->size % BLOCK != BLOCK - sizeof n_bits) tb_sha256_add(hash, "", 1);
    tb_sha256_add(hash, n_bits, sizeof n_bits);
    for (size_t i = 0; i < TB_DIGEST_BYTES; i++)
        digest[i] = (uint8_t)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
}
