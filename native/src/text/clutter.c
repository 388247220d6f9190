/* Recognising HTML mark-up, links and signatures, exactly as the patterns in text/clutter.py do.
 *
 * A function that returns a place in the text returns the end of its match, or NULL for none. */
#include <string.h>

#include "characters.h"

enum { MAX_SIGNATURE = 500, NAME_WORDS = 3, DEVICE_WORDS = 5 };

typedef const uint8_t *place;

static bool is_lower(int c) { return c >= 'a' && c <= 'z'; }
static bool is_letter(int c) { return is_lower(c | 0x20); }
static bool is_alnum(int c) { return is_letter(c) || (c >= '0' && c <= '9'); }
static bool is_indent(int c) { return c == ' ' || c == '\t'; }
static bool is_blank(int c) { return is_indent(c) || c == '\r'; }
static bool is_space(int c) { return is_blank(c) || c == '\n'; }
static bool in_word(int c) { return !is_space(c); }
static bool in_host(int c) { return is_alnum(c) || c == '-'; }
static bool in_name(int c) { return in_host(c) || c == ':'; }
static bool in_address(int c) { return in_host(c) || c == '.' || c == '_' || c == '+'; }
static bool in_tag(int c) { return c != '<' && c != '>'; }
static bool in_link(int c) { return is_visible(c) && c != '"' && in_tag(c); }

/* The byte at `offset`, or 0 beyond the end. */
static int peek(place at, place end, size_t offset) {
    return (size_t)(end - at) > offset ? at[offset] : 0;
}

static place run(place at, place end, bool (*has)(int)) {
    while (at < end && has(*at)) at++;
    return at;
}

static place literal(place at, place end, const char *word) {
    for (; *word; word++, at++)
        if (at == end || *at != *word) return NULL;
    return at;
}

static place any_case(place at, place end, const char *lower) {
    for (; *lower; lower++, at++)
        if (at == end || (is_letter(*at) ? *at | 0x20 : *at) != *lower) return NULL;
    return at;
}

static place tag_end(place at, place end) { return literal(run(at, end, in_tag), end, ">"); }

static place comment(place at, place end) {
    if (!literal(at, end, "<!--")) return NULL;
    for (at += 2; at < end; at++) {
        if (literal(at, end, "-->")) return at + 3;
        if (literal(at, end, "<!--")) return at;
    }
    return NULL;
}

static place hidden_name(place at, place end) {
    static const char *const names[] = {"style", "script", "title"};
    place after = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names && !after; i++)
        after = any_case(at + 1, end, names[i]);
    return after;
}

static place hidden_element(place at, place end) {
    if (!(at = hidden_name(at, end))) return NULL;
    at = is_space(peek(at, end, 0)) ? tag_end(at, end) : literal(at, end, ">");
    for (; at && at < end; at++)
        if (*at == '<' && (peek(at, end, 1) == '/' || hidden_name(at, end))) return at;
    return NULL;
}

static place declaration(place at, place end) {
    const int second = peek(at, end, 1), third = peek(at, end, 2);
    const bool is_named = (second == '!' || second == '?') && is_letter(third);
    const bool is_condition = second == '!' && third == '[' && is_lower(peek(at, end, 3));
    return is_named || is_condition ? tag_end(at + 1, end) : NULL;
}

static place tag(place at, place end) {
    at += peek(at, end, 1) == '/' ? 2 : 1;
    if (!is_letter(peek(at, end, 0))) return NULL;
    at = run(at, end, in_name);
    if (is_space(peek(at, end, 0))) {
        place after = tag_end(at, end);
        if (after && memchr(at, '=', (size_t)(after - at))) return after;
        if (is_letter(peek(at, end, 1))) at = run(at + 1, end, in_name);
    }
    at = run(at, end, is_space);
    return literal(at + (peek(at, end, 0) == '/'), end, ">");
}

static place entity(place at, place end, uint8_t *character) {
    static const struct {
        const char *name;
        uint8_t character;
    } escapes[] = {
        {"apos;", '\''}, {"lsquo;", '\''}, {"rsquo;", '\''}, {"#39;", '\''}, {"#039;", '\''},
        {"#x27;", '\''}, {"#8217;", '\''}, {"quot;", '"'},   {"ldquo;", '"'}, {"rdquo;", '"'},
        {"#34;", '"'},   {"lt;", '<'},     {"gt;", '>'},     {"amp;", '&'},
    };
    place name = at + (peek(at, end, 1) == '#' ? 2 : 1), after = run(name, end, is_alnum);
    if (after - name < 2 || after - name > 8 || peek(after, end, 0) != ';') return NULL;
    for (size_t i = 0; i < sizeof escapes / sizeof *escapes; i++)
        if (literal(at + 1, end, escapes[i].name)) *character = escapes[i].character;
    return after + 1;
}

static bool is_email(place at, place end) {
    place sign = run(at, end, in_address);
    if (sign == at || peek(sign, end, 0) != '@') return false;
    place dot = run(sign + 1, end, in_host);
    return dot > sign + 1 && peek(dot, end, 0) == '.' && is_letter(peek(dot, end, 1));
}

/* Whether a host name without a scheme starts here: one with a path, or a common ending. */
static bool is_host(place at, place end) {
    static const char *const endings[] = {"com", "org", "net", "edu", "gov", "io", "co"};
    for (place dot = at; dot < end && in_address(*dot); dot++) {
        if (*dot != '.' || dot == at) continue;
        place after = run(dot + 1, end, is_lower);
        if (after - dot > 2 && peek(after, end, 0) == '/') return true;
        for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
            if (literal(dot + 1, end, endings[i]) == after && !is_alnum(peek(after, end, 0)))
                return true;
    }
    return false;
}

static bool starts_link(int previous, place at, place end) {
    if (!is_letter(previous) && is_letter(peek(at, end, 0)) &&
        literal(run(at, end, is_letter), end, "://"))
        return true;
    if (in_address(previous)) return false;
    if (any_case(at, end, "www") && peek(at, end, 3) == '.' && is_letter(peek(at, end, 4)))
        return true;
    place address = literal(at, end, "mailto:");
    return is_email(address ? address : at, end) || is_host(at, end);
}

static place whole_link(int previous, place at, place end) {
    if (*at == '<' || *at == '(') previous = *at++;
    if (!starts_link(previous, at, end)) return NULL;
    at = run(at, end, in_link);
    return at + (peek(at, end, 0) == '>');
}

static place markup(place at, place end, uint8_t *character) {
    if (*at == '&') return entity(at, end, character);
    if (*at != '<') return NULL;
    place after = comment(at, end);
    if (!after) after = hidden_element(at, end);
    if (!after) after = declaration(at, end);
    return after ? after : tag(at, end);
}

tb_clutter tb_find_clutter(unsigned skips, int previous, const uint8_t *at, const uint8_t *end) {
    tb_clutter found = {0};
    for (; at < end && is_visible(*at); previous = *at++) {
        if (is_letter(previous) && is_letter(*at)) continue; /* nothing starts inside a word */
        if (skips & TB_MARKUP && (found.end = markup(at, end, &found.character))) break;
        if (skips & TB_LINKS && (found.end = whole_link(previous, at, end))) break;
    }
    found.start = at;
    return found;
}

static bool ends_line(place at, place end) {
    at = run(at, end, is_blank);
    return at == end || *at == '\n';
}

/* Whether the rest of the line has a few words, and neither asks nor introduces. */
static bool is_short_line(place at, place end, int n_words) {
    if (at == end || !in_word(*at)) return false;
    at = run(at, end, in_word);
    for (int n = 1; n < n_words && end - at > 1 && *at == ' ' && in_word(at[1]); n++)
        at = run(at + 1, end, in_word);
    return at[-1] != '?' && at[-1] != ':' && ends_line(at, end);
}

/* Whether a closing that ends here has its line to itself, and only a name on the next. */
static bool is_signed(place at, place end) {
    const int mark = peek(at, end, 0);
    at += mark == ',' || mark == '.' || mark == '!';
    if (!ends_line(at, end)) return false;
    at = run(at, end, is_space);
    return at == end || is_short_line(at, end, NAME_WORDS);
}

static bool starts_signature(place line, place end) {
    static const char *const closings[] = {
        "thanks", "thank you", "many thanks", "thanks again", "thanks in advance", "cheers",
        "regards", "best regards", "kind regards", "warm regards", "thanks and regards",
        "best", "best wishes", "all the best", "warmly", "sincerely",
        "yours", "yours sincerely", "yours faithfully", "yours truly",
    };
    place at = run(line, end, is_indent), after = literal(at, end, "--");
    if (after) return peek(run(after, end, is_blank), end, 0) == '\n';
    if ((after = literal(at, end, "Sent from my ")) ||
        (after = literal(at, end, "Get Outlook for ")))
        return is_short_line(after, end, DEVICE_WORDS);
    const int initial = peek(at, end, 0) | 0x20;
    for (size_t i = 0; i < sizeof closings / sizeof *closings; i++)
        if (initial == *closings[i] && (after = any_case(at, end, closings[i])) &&
            is_signed(after, end))
            return true;
    return false;
}

static bool is_near_end(place at, place end) {
    size_t n_left = MAX_SIGNATURE;
    for (; n_left && (size_t)(end - at) > n_left; n_left--) decode(&at, end);
    return (size_t)(end - at) <= n_left;
}

const uint8_t *tb_signature_start(const uint8_t *text, const uint8_t *end) {
    /* Go back over a line break and MAX_SIGNATURE characters, but not to the text's first byte.
     * A stray continuation byte is a character too, so that may be too far. */
    place at = end;
    size_t n_wanted = MAX_SIGNATURE + 1;
    while (n_wanted && (size_t)(at - text) > n_wanted) {
        const size_t n_bytes = n_wanted;
        uint16_t n_continuations = 0;
        at -= n_bytes;
        for (size_t i = 0; i < n_bytes; i++) n_continuations += (at[i] & 0xC0) == 0x80;
        n_wanted = n_continuations;
    }
    if (n_wanted && text < end) at = text + 1;
    for (; at < end && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        if (starts_signature(at + 1, end) && is_near_end(at + 1, end)) return at;
    return end;
}
