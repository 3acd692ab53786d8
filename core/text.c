#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define REPLACEMENT "\xef\xbf\xbd"

static GW_PRINTF(2, 0) void add_formatted(struct gw_text *text, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    const int len = vsnprintf(NULL, 0, format, args);
    if (len > 0) {
        vsnprintf(gw_text_room(text, (size_t)len), (size_t)len + 1, format, again);
        text->len += (size_t)len;
    }
    va_end(again);
}

void gw_text_printf(struct gw_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_formatted(text, format, args);
    va_end(args);
}

const char *gw_text_string(struct gw_text *text)
{
    *gw_text_room(text, 0) = '\0';
    return text->at;
}

/* Eight digits at once, as the bytes of a little-endian word. */
static uint64_t eight_digits(uint64_t number)
{
    const uint64_t halves = number / 10000 | (number % 10000) << 32;
    const uint64_t hundreds = (halves * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    const uint64_t pairs = hundreds | (halves - 100 * hundreds) << 16;
    const uint64_t tens = (pairs * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - 10 * tens) << 8;
}

static char *put_digits(char *at, uint64_t number, bool is_leading)
{
    uint64_t digits = eight_digits(number);
    const unsigned zeros = is_leading ? (unsigned)__builtin_ctzll(digits | GW_BIT(56)) / 8 : 0;
    digits = (digits | UINT64_C(0x3030303030303030)) >> 8 * zeros;
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    digits = __builtin_bswap64(digits);
#endif
    memcpy(at, &digits, sizeof digits);
    return at + 8 - zeros;
}

void gw_text_unsigned(struct gw_text *text, uint64_t number)
{
    /* The long numbers are times, whose leading digits seldom change. */
    static _Thread_local struct {
        uint64_t number;
        size_t len;
        char digits[16];
    } leading;
    const uint64_t e8 = 100000000, high = number / e8;
    char *at = gw_text_room(text, 32);
    if (high) {
        if (GW_UNLIKELY(high != leading.number)) {
            char *next = high >= e8 ? put_digits(leading.digits, high / e8, true) : leading.digits;
            leading.len = (size_t)(put_digits(next, high % e8, high < e8) - leading.digits);
            leading.number = high;
        }
        memcpy(at, leading.digits, sizeof leading.digits);
        at += leading.len;
    }
    text->len = (size_t)(put_digits(at, number - high * e8, !high) - text->at);
}

void gw_text_signed(struct gw_text *text, int64_t number)
{
    if (number < 0)
        gw_text_put(text, "-");
    gw_text_unsigned(text, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static size_t decode(const uint8_t *at, size_t len, uint32_t *code)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const size_t size = at[0] < 0x80   ? 1
                        : at[0] < 0xc0 ? 0
                        : at[0] < 0xe0 ? 2
                        : at[0] < 0xf0 ? 3
                        : at[0] < 0xf8 ? 4
                                       : 0;
    if (!size || size > len)
        return 0;
    *code = size == 1 ? at[0] : at[0] & 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    return *code < least[size] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff) ? 0 : size;
}

size_t gw_utf8_len(const char *bytes, size_t len)
{
    uint32_t code;
    return decode((const uint8_t *)bytes, len, &code);
}

/* Those that a terminal acts on, that end a line, or that reorder the text around them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_escaped(struct gw_text *text, const char *bytes, size_t len, bool is_json)
{
    for (size_t at = 0, size; at < len; at += GW_MAX(size, 1)) {
        uint32_t code = 0;
        size = decode((const uint8_t *)bytes + at, len - at, &code);
        if (!size)
            gw_text_put(text, REPLACEMENT);
        else if (is_control(code))
            gw_text_printf(text, is_json || code > 0xff ? "\\u%04x" : "\\x%02x", code);
        else if (is_json && (code == '"' || code == '\\'))
            gw_text_printf(text, "\\%c", (char)code);
        else
            gw_text_add(text, bytes + at, size);
    }
}

void gw_text_json_string(struct gw_text *text, const char *bytes, size_t len_max)
{
    static const bool is_plain[256] = { [' ' ... '!'] = true, ['#' ... '['] = true, [']' ... '~'] = true };
    const size_t quick_max = GW_MIN(len_max, 32);
    char *at = gw_text_room(text, 40);
    size_t plain = 0;
    *at++ = '"';
    for (uint8_t byte; plain < quick_max && is_plain[byte = (uint8_t)bytes[plain]]; plain++)
        at[plain] = (char)byte;
    text->len += plain + 1;
    if (GW_UNLIKELY(plain < len_max && bytes[plain]))
        add_escaped(text, bytes + plain, strnlen(bytes + plain, GW_MIN(len_max - plain, PTRDIFF_MAX)), true);
    gw_text_put(text, "\"");
}

void gw_text_printable(struct gw_text *text, const char *bytes, size_t len_max)
{
    add_escaped(text, bytes, strnlen(bytes, GW_MIN(len_max, PTRDIFF_MAX)), false);
}

static bool has_status;

void gw_show_status(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    gw_clear_status();
    vfprintf(stderr, format, args);
    va_end(args);
    has_status = true;
}

void gw_clear_status(void)
{
    if (has_status) {
        fputs("\r\033[K", stderr);
        has_status = false;
    }
}

static void (*write_said)(const char *lines, size_t len);

void gw_say_through(void (*write_lines)(const char *lines, size_t len))
{
    write_said = write_lines;
}

void gw_say(const char *format, ...)
{
    struct gw_text message = { 0 }, line = { 0 };
    va_list args;
    va_start(args, format);
    add_formatted(&message, format, args);
    va_end(args);
    gw_text_put(&line, "gapwatch: ");
    gw_text_printable(&line, gw_text_string(&message), SIZE_MAX);
    gw_text_put(&line, "\n");
    gw_clear_status();
    if (write_said)
        write_said(line.at, line.len);
    else
        fwrite(line.at, 1, line.len, stderr);
    free(message.at);
    free(line.at);
}
