/* Reading JSON where it lies, with no tree and no allocation.
 *
 * tb_json_check goes over the whole text once. The other calls take values of a checked text. */
#ifndef TB_JSON_H
#define TB_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A value's first character. NULL stands for an absent value, and every call accepts it. */
typedef const char *tb_json;

/* The object that a text holds, or NULL if Python would not accept it as a model's metadata: it
 * must be UTF-8, with finite numbers and at most 32 levels. A zero must follow the text. */
tb_json tb_json_check(const char *text, size_t size);

static inline bool is_object(tb_json value) { return value && *value == '{'; }
static inline bool is_array(tb_json value) { return value && *value == '['; }
static inline bool is_string(tb_json value) { return value && *value == '"'; }
static inline bool is_true(tb_json value) { return value && *value == 't'; }
static inline bool is_boolean(tb_json value) { return is_true(value) || (value && *value == 'f'); }
static inline bool is_null(tb_json value) { return !value || *value == 'n'; } /* or absent */
static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* These go through an array's items, or an object's keys and values by turns. */
tb_json tb_json_first(tb_json container);
tb_json tb_json_next(tb_json item);
#define FOR_ITEMS(item, array) \
    for (tb_json item = tb_json_first(array); item; item = tb_json_next(item))
#define FOR_KEYS(key, object) \
    for (tb_json key = tb_json_first(object); key; key = tb_json_next(tb_json_next(key)))

/* The number of items in an array, or 0 for any other value. */
size_t tb_json_length(tb_json array);
/* An object's value for a key. If the key occurs twice, the last counts. */
tb_json tb_json_get(tb_json object, const char *key);
/* The bytes that a value takes in the text. */
size_t tb_json_size(tb_json value);

/* The place of a string among `words`, which are ASCII and end with NULL, or else -1. */
int tb_json_choice(tb_json string, const char *const *words);
/* Writes a string as UTF-8, then a zero, and returns its size without the zero. That takes less
 * room than the string does, so `out` may be the string itself. A lone surrogate takes three bytes,
 * as with Python's "surrogatepass". */
size_t tb_json_decode(tb_json string, char *out);

/* Whether it is a number with no fraction and no exponent. */
bool tb_json_is_integer(tb_json value);
/* An integer from 0 to `most`, or -1 for any other value. `most` is below 2^59. */
int64_t tb_json_count(tb_json value, int64_t most);
/* Whether it is a number from `least` to `most`. */
bool tb_json_is_between(tb_json value, double least, double most);

/* The double nearest to a valid JSON number, as strtod gives in the "C" locale. */
double tb_decimal(const char *number);

#endif
