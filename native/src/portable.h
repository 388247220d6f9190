/* What C11 leaves to each compiler. */
#ifndef TB_PORTABLE_H
#define TB_PORTABLE_H

#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) || defined(__clang__)

#define TB_INLINE static inline __attribute__((always_inline))
#define TB_NOINLINE static __attribute__((noinline))
#define TB_TARGET(features) __attribute__((target(features)))
#define TB_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TB_PREFETCH(address) __builtin_prefetch(address)
#define TB_PREFETCH_L2(address) __builtin_prefetch(address, 0, 2)

/* `bits` must not be 0. */
TB_INLINE unsigned lowest_bit(uint64_t bits) { return (unsigned)__builtin_ctzll(bits); }
TB_INLINE unsigned highest_bit(uint64_t bits) { return 63 - (unsigned)__builtin_clzll(bits); }

#else /* MSVC */

#include <intrin.h>

#define TB_INLINE static __forceinline
#define TB_NOINLINE static __declspec(noinline)
#define TB_TARGET(features)
#define TB_LIKELY(condition) (condition)
#ifdef _M_X64
#define TB_PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define TB_PREFETCH_L2(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define TB_PREFETCH(address) ((void)(address))
#define TB_PREFETCH_L2(address) ((void)(address))
#endif

#ifdef _WIN64

TB_INLINE unsigned lowest_bit(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return index;
}

TB_INLINE unsigned highest_bit(uint64_t bits) {
    unsigned long index;
    _BitScanReverse64(&index, bits);
    return index;
}

#else

TB_INLINE unsigned lowest_bit(uint64_t bits) {
    unsigned long index;
    if (_BitScanForward(&index, (unsigned long)bits)) return index;
    _BitScanForward(&index, (unsigned long)(bits >> 32));
    return 32 + index;
}

TB_INLINE unsigned highest_bit(uint64_t bits) {
    unsigned long index;
    if (_BitScanReverse(&index, (unsigned long)(bits >> 32))) return 32 + index;
    _BitScanReverse(&index, (unsigned long)bits);
    return index;
}

#endif

#endif

TB_INLINE uint64_t load64(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

TB_INLINE uint32_t load32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

TB_INLINE int32_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TB_INLINE float float_of(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The lowest `count` bits, for a count from 0 to 64. */
TB_INLINE uint64_t low_bits(size_t count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

#endif
