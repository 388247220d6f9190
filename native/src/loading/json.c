#include "json.h"

#include <float.h>
#include <string.h>

enum {
    MAX_DEPTH = 32,
    MAX_INTEGER_DIGITS = 4300, /* Python reads no longer integer */
};

static const char ESCAPES[] = "\"\\/bfnrt", ESCAPED[] = "\"\\/\b\f\n\r\t";

static const char *after_spaces(const char *at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    return at;
}

static const char *after_digits(const char *at) {
    while (is_digit(*at)) at++;
    return at;
}

/* The code that an escape such as \u00e9 gives, or -1 if there is none at `at`. */
static int32_t escaped_code(const char *at) {
    if (at[0] != '\\' || at[1] != 'u') return -1;
    int32_t code = 0;
    for (size_t i = 2; i < 6; i++) {
        const int small = at[i] | 0x20;
        if (is_digit(at[i])) code = 16 * code + (at[i] - '0');
        else if (small >= 'a' && small <= 'f') code = 16 * code + (small - 'a' + 10);
        else return -1;
    }
    return code;
}

/* Each check returns the end of what it has checked, or NULL. None goes past a zero. */

static const char *check_beyond_ascii(const char *at) {
    const uint8_t first = (uint8_t)*at++;
    if (first < 0xC2 || first > 0xF4) return NULL;
    /* The second byte's range rules out overlong forms, surrogates and codes beyond Unicode. */
    uint8_t least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    uint8_t most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    for (int n = 1 + (first >= 0xE0) + (first >= 0xF0); n; n--, at++, least = 0x80, most = 0xBF)
        if ((uint8_t)*at < least || (uint8_t)*at > most) return NULL;
    return at;
}

static const char *check_string(const char *at) {
    if (*at++ != '"') return NULL;
    while (at && *at != '"') {
        if ((uint8_t)*at < ' ') return NULL;
        if ((uint8_t)*at >= 0x80) at = check_beyond_ascii(at);
        else if (*at != '\\') at++;
        else if (escaped_code(at) >= 0) at += 6;
        else at = at[1] && strchr(ESCAPES, at[1]) ? at + 2 : NULL;
    }
    return at ? at + 1 : NULL;
}

static const char *check_number(const char *number) {
    const char *digits = number + (*number == '-');
    if (!is_digit(*digits)) return NULL;
    const char *whole_end = *digits == '0' ? digits + 1 : after_digits(digits), *at = whole_end;
    if (*at == '.') {
        if (!is_digit(*++at)) return NULL;
        at = after_digits(at);
    }
    bool may_overflow = whole_end - digits > DBL_MAX_10_EXP;
    if (*at == 'e' || *at == 'E') {
        may_overflow |= *++at != '-';
        at += *at == '+' || *at == '-';
        if (!is_digit(*at)) return NULL;
        at = after_digits(at);
    }
    if (at == whole_end) return at - digits <= MAX_INTEGER_DIGITS ? at : NULL;
    return may_overflow && tb_decimal(digits) > DBL_MAX ? NULL : at;
}

static const char *check_word(const char *at, const char *word) {
    for (; *word; word++)
        if (*at++ != *word) return NULL;
    return at;
}

static const char *check_value(const char *at, int depth) {
    if (*at == '"') return check_string(at);
    if (*at == 't') return check_word(at, "true");
    if (*at == 'f') return check_word(at, "false");
    if (*at == 'n') return check_word(at, "null");
    if (*at != '{' && *at != '[') return check_number(at);
    if (depth == MAX_DEPTH) return NULL;
    const char closer = *at == '{' ? '}' : ']';
    at = after_spaces(at + 1);
    if (*at == closer) return at + 1;
    for (;; at = after_spaces(at + 1)) {
        if (closer == '}') {
            if (!(at = check_string(at)) || *(at = after_spaces(at)) != ':') return NULL;
            at = after_spaces(at + 1);
        }
        if (!(at = check_value(at, depth + 1))) return NULL;
        at = after_spaces(at);
        if (*at != ',') return *at == closer ? at + 1 : NULL;
    }
}

tb_json tb_json_check(const char *text, size_t size) {
    const char *start = after_spaces(text), *end = is_object(start) ? check_value(start, 0) : NULL;
    return end && after_spaces(end) == text + size ? start : NULL;
}

size_t tb_json_size(tb_json value) {
    if (!value) return 0;
    const char *at = value;
    if (!is_string(value) && !is_array(value) && !is_object(value)) {
        while (*at > ' ' && *at != ',' && *at != ']' && *at != '}') at++;
        return (size_t)(at - value);
    }
    for (int depth = 0; at == value || depth; at++) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (*at == '"')
            for (at++; *at != '"'; at++) at += *at == '\\';
    }
    return (size_t)(at - value);
}

tb_json tb_json_first(tb_json container) {
    if (!is_array(container) && !is_object(container)) return NULL;
    const char *at = after_spaces(container + 1);
    return *at == ']' || *at == '}' ? NULL : at;
}

tb_json tb_json_next(tb_json item) {
    if (!item) return NULL;
    const char *at = after_spaces(item + tb_json_size(item));
    return *at == ',' || *at == ':' ? after_spaces(at + 1) : NULL;
}

size_t tb_json_length(tb_json array) {
    size_t n = 0;
    if (is_array(array)) FOR_ITEMS(item, array) n++;
    return n;
}

/* Reads one escape, or a pair of them for surrogates, or else one byte. */
static int32_t read_code(const char **cursor) {
    const char *at = *cursor;
    const int32_t code = escaped_code(at);
    if (code < 0) {
        *cursor += 1 + (*at == '\\');
        return (uint8_t)(*at == '\\' ? ESCAPED[strchr(ESCAPES, at[1]) - ESCAPES] : *at);
    }
    const int32_t low = (code & 0xFC00) == 0xD800 ? escaped_code(at + 6) : 0;
    const bool is_pair = low >= 0xDC00 && low < 0xE000;
    *cursor += is_pair ? 12 : 6;
    return is_pair ? 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF)) : code;
}

static bool spells(tb_json string, const char *word) {
    for (string++; *word; word++)
        if (*string == '"' || read_code(&string) != *word) return false;
    return *string == '"';
}

tb_json tb_json_get(tb_json object, const char *key) {
    tb_json found = NULL;
    if (is_object(object)) FOR_KEYS(each, object) {
        if (spells(each, key)) found = tb_json_next(each);
    }
    return found;
}

int tb_json_choice(tb_json string, const char *const *words) {
    for (int i = 0; is_string(string) && words[i]; i++)
        if (spells(string, words[i])) return i;
    return -1;
}

size_t tb_json_decode(tb_json string, char *out) {
    uint8_t *to = (uint8_t *)out;
    if (is_string(string))
        for (string++; *string != '"';) {
            const bool is_escape = *string == '\\';
            const int32_t code = read_code(&string);
            int n_later = is_escape ? (code >= 0x80) + (code >= 0x800) + (code >= 0x10000) : 0;
            *to++ = (uint8_t)(n_later ? 0xFF80 >> n_later | code >> 6 * n_later : code);
            while (n_later--) *to++ = (uint8_t)(0x80 | (code >> 6 * n_later & 0x3F));
        }
    *to = 0;
    return (size_t)(to - (uint8_t *)out);
}

static bool is_number(tb_json value) { return value && (*value == '-' || is_digit(*value)); }

bool tb_json_is_integer(tb_json value) {
    return is_number(value) && after_digits(value + 1) == value + tb_json_size(value);
}

int64_t tb_json_count(tb_json value, int64_t most) {
    if (!tb_json_is_integer(value)) return -1;
    if (*value == '-') return value[1] == '0' ? 0 : -1;
    int64_t count = 0;
    for (; is_digit(*value); value++)
        if ((count = 10 * count + (*value - '0')) > most) return -1;
    return count;
}

bool tb_json_is_between(tb_json value, double least, double most) {
    if (!is_number(value)) return false;
    const double number = tb_decimal(value);
    return number >= least && number <= most;
}
