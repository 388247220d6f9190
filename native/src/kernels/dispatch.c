/* Which kernels this processor and its operating system can run, and which is quickest. */
#include "kernel.h"

#if defined(TB_X86) && defined(_MSC_VER)

#include <intrin.h>

static bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

TB_TARGET("xsave") static size_t count_kernels(void) {
    int highest[4], basic[4], extended[4];
    __cpuid(highest, 0);
    if (highest[0] < 7) return 1;
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    if (!has_all((uint32_t)basic[2], 1u << 12 | 1u << 27 | 1u << 28))
        return 1; /* FMA OSXSAVE AVX */
    uint64_t saved_registers = _xgetbv(0), features = (uint32_t)extended[1];
    if (!has_all(saved_registers, 0x06) || !has_all(features, 1u << 3 | 1u << 5 | 1u << 8))
        return 1; /* BMI AVX2 BMI2 */
    if (!has_all(saved_registers, 0xE6) || !has_all(features, 3u << 16 | 3u << 30))
        return 2; /* AVX-512 F DQ BW VL */
    return 3;
}

static bool has_vbmi2(void) {
    int extended[4];
    __cpuidex(extended, 7, 0);
    return has_all((uint32_t)extended[2], 1u << 6);
}

#elif defined(TB_X86)

#define HAS __builtin_cpu_supports

static size_t count_kernels(void) {
    __builtin_cpu_init();
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return 1;
    return HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") ? 3 : 2;
}

static bool has_vbmi2(void) { return HAS("avx512vbmi2"); }

#elif defined(TB_NEON)

static size_t count_kernels(void) { return 2; } /* every 64-bit Arm processor has NEON */

#else

static size_t count_kernels(void) { return 1; }

#endif

const tb_kernel *tb_kernel_at(size_t index) {
    static const tb_kernel *const kernels[] = {
#if defined(TB_X86)
        &tb_baseline_kernel, &tb_avx2_kernel, &tb_avx512_kernel,
#elif defined(TB_NEON)
        &tb_baseline_kernel, &tb_neon_kernel,
#elif defined(TB_WASM) /* a module with vectors loads only where they run, so one is enough */
        &tb_wasm_kernel,
#else
        &tb_baseline_kernel,
#endif
    };
    size_t n_kernels = count_kernels();
    if (index >= n_kernels) return NULL;
#ifdef TB_X86
    /* On the first processors with AVX-512, which are those without VBMI2, avx2 is as quick on
     * long texts and quicker on short ones. */
    if (n_kernels == 3 && index && !has_vbmi2()) index = 3 - index;
#endif
    return kernels[index];
}
