/* From a decimal number to the nearest double, by long division of whole numbers.
 *
 * strtod would depend on the locale, and would add much to the size of a WebAssembly module. */
#include <string.h>

#include "json.h"

enum {
    MAX_DIGITS = 768,    /* later digits can only break a tie */
    MOST_PLACES = 310,   /* a number with more digits before its point is infinite, */
    LEAST_PLACES = -325, /* and one with more zeros after its point is 0 */
    MAX_LIMBS = 120,     /* for 10^(MAX_DIGITS + 1 - LEAST_PLACES), with room to spare */
    MIN_EXPONENT = -1022,
    PRECISION = 53,
};

static const uint64_t INFINITE = UINT64_C(0x7FF) << 52;

/* The lowest limb is first, and the highest is not 0. */
typedef struct {
    size_t n;
    uint32_t limbs[MAX_LIMBS];
} whole;

static void multiply_add(whole *x, uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (size_t i = 0; i < x->n; i++, carry >>= 32)
        x->limbs[i] = (uint32_t)(carry += (uint64_t)x->limbs[i] * factor);
    if (carry) x->limbs[x->n++] = (uint32_t)carry;
}

/* Multiplies by a power of 2 or 10. It does nothing for a negative power. */
static void scale(whole *x, uint32_t base, int power) {
    while (power > 0) {
        uint32_t factor = 1;
        for (; power && factor <= UINT32_MAX / 10; power--) factor *= base;
        multiply_add(x, factor, 0);
    }
}

static int compare(const whole *a, const whole *b) {
    if (a->n != b->n) return a->n < b->n ? -1 : 1;
    for (size_t i = a->n; i--;)
        if (a->limbs[i] != b->limbs[i]) return a->limbs[i] < b->limbs[i] ? -1 : 1;
    return 0;
}

/* `a` must be at least `b`. */
static void subtract(whole *a, const whole *b) {
    uint64_t borrow = 0;
    for (size_t i = 0; i < a->n; i++) {
        const uint64_t difference = a->limbs[i] - borrow - (i < b->n ? b->limbs[i] : 0);
        a->limbs[i] = (uint32_t)difference;
        borrow = difference >> 63;
    }
    while (a->n && !a->limbs[a->n - 1]) a->n--;
}

static int bit_length(const whole *x) {
    int length = 32 * (int)(x->n - 1);
    for (uint32_t top = x->limbs[x->n - 1]; top; top >>= 1) length++;
    return length;
}

/* The bits of the double nearest to `digits` * 10^power. It uses `digits` up. */
static uint64_t nearest(whole *digits, int power) {
    whole divisor = {1, {1}};
    scale(digits, 10, power);
    scale(&divisor, 10, -power);
    /* Bring the quotient to between 1 and 2. */
    int exponent = bit_length(digits) - bit_length(&divisor);
    scale(digits, 2, -exponent);
    scale(&divisor, 2, exponent);
    if (compare(digits, &divisor) < 0) {
        multiply_add(digits, 2, 0);
        exponent--;
    }
    const int n_lost = exponent < MIN_EXPONENT ? MIN_EXPONENT - exponent : 0; /* if subnormal */
    if (n_lost > PRECISION) return 0;
    uint64_t bits = 0;
    for (int i = n_lost; i < PRECISION; i++) {
        bits = 2 * bits + (compare(digits, &divisor) >= 0);
        if (bits & 1) subtract(digits, &divisor);
        multiply_add(digits, 2, 0);
    }
    const int against_half = compare(digits, &divisor);
    bits += against_half > 0 || (!against_half && bits & 1);
    bits += (uint64_t)(exponent + n_lost - MIN_EXPONENT) << 52; /* the leading bit adds 1 to it */
    return bits < INFINITE ? bits : INFINITE;
}

/* The exponent that starts at `at`, if any, up to a size that no text's digits could offset. */
static int read_exponent(const char *at) {
    if (*at != 'e' && *at != 'E') return 0;
    const bool is_negative = *++at == '-';
    int size = 0;
    for (at += !is_digit(*at); is_digit(*at) && size < 100000000; at++)
        size = 10 * size + (*at - '0');
    return is_negative ? -size : size;
}

double tb_decimal(const char *number) {
    whole digits = {0};
    int n_digits = 0, places = 0; /* the number is 0.DIGITS * 10^places */
    bool is_fraction = false, has_more = false;
    const char *at = number + (*number == '-');
    for (; is_digit(*at) || (*at == '.' && !is_fraction); at++) {
        if (*at == '.') {
            is_fraction = true;
        } else if (!n_digits && *at == '0') {
            places -= is_fraction;
        } else {
            places += !is_fraction;
            if (n_digits == MAX_DIGITS) has_more |= *at != '0';
            else multiply_add(&digits, 10, (uint32_t)(*at - '0')), n_digits++;
        }
    }
    if (has_more) multiply_add(&digits, 10, 1), n_digits++;
    places += read_exponent(at);

    uint64_t bits = 0;
    if (n_digits && places >= LEAST_PLACES)
        bits = places > MOST_PLACES ? INFINITE : nearest(&digits, places - n_digits);
    bits |= (uint64_t)(*number == '-') << 63;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
