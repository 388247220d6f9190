/* A chunk of tokens times a strip of filters. products.c includes this for each instruction set,
 * having defined:
 *
 *   MULTIPLY, TARGET     the function's name and its attributes
 *   ints, LANES          a vector of int32, and its length
 *   ints_zero            zeros
 *   ints_add_products    adds to each lane the dot product of its pair of int16 and a shared pair
 *   ints_store_rounded   multiplies by a shared scale, then by each lane's, and clips and rounds */

/* V8 optimises a function only between calls, so inlined, this would never be optimised. */
TARGET TB_NOINLINE void MULTIPLY(const chunk *tokens, const strip *filters) {
    enum { N_VECTORS = STRIP / LANES, TILE = (LANES + 1) / 2 }; /* tokens, for eight sums at once */
    const size_t n_pairs = tokens->n_pairs;
    for (size_t first = 0; first < tokens->n_tokens; first += TILE) {
        const int16_t *embeddings = tokens->embeddings + first * 2 * n_pairs;
        ints sums[TILE][N_VECTORS];
        for (size_t t = 0; t < TILE; t++)
            for (size_t v = 0; v < N_VECTORS; v++) sums[t][v] = ints_zero();
        for (size_t p = 0; p < n_pairs; p++)
            for (size_t t = 0; t < TILE; t++)
                for (size_t v = 0; v < N_VECTORS; v++)
                    sums[t][v] = ints_add_products(sums[t][v],
                                                   filters->weights + 2 * (p * STRIP + v * LANES),
                                                   embeddings + 2 * (t * n_pairs + p));

        int32_t rounded[TILE][STRIP];
        for (size_t t = 0; t < TILE; t++)
            for (size_t v = 0; v < N_VECTORS; v++)
                ints_store_rounded(rounded[t] + v * LANES, sums[t][v], tokens->scales[first + t],
                                   filters->scales + v * LANES);
        for (size_t t = 0; t < TILE && first + t < tokens->n_tokens; t++) {
            int8_t *entries = tokens->rows + (first + t) * tokens->row_bytes + filters->column;
            for (size_t i = 0; i < STRIP; i++) entries[i] = (int8_t)rounded[t][i];
        }
    }
}

#undef MULTIPLY
#undef TARGET
#undef ints
#undef LANES
#undef ints_zero
#undef ints_add_products
#undef ints_store_rounded
