# What a token is. docs/text.md gives the rules in words; tests/text/twin.py gives them as one pattern.

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy


cdef enum:  # the kinds of character, numbered as in llpfast/text/characters.py
    SEPARATOR, LETTER, MARK, INVISIBLE, UNSPACED, EMOJI, FLAG_HALF, EMOJI_TAG, HASH, AT, APOSTROPHE

cdef enum:
    N_CODE_POINTS = 0x110000
    TOKEN_BYTES = 256  # the rest of a longer token is dropped, which also bounds the cost of normalising it
    JOINER = 0x200D


cdef struct Reader:
    const uint8_t* kinds  # per code point
    const uint8_t* at
    const uint8_t* end
    const uint8_t* word_end  # where the last plain word stopped
    bint in_address  # the @ of an e-mail address was passed
    int size
    uint8_t token[TOKEN_BYTES + 4]  # room to finish a character


cdef struct Character:
    uint32_t code
    int size
    int kind


cdef inline Character peek(const Reader* r, const uint8_t* at) noexcept nogil:
    """Decode one character. The end of the post and bytes that are not UTF-8 read as separators."""
    cdef int size, i
    if at >= r.end:
        return Character(0, 1, SEPARATOR)
    cdef uint32_t code = at[0]
    if code < 0x80:
        return Character(code, 1, r.kinds[code])
    size = 2 + (code >= 0xE0) + (code >= 0xF0)
    if code < 0xC2 or code > 0xF4 or size > r.end - at:
        return Character(0, 1, SEPARATOR)
    code &= 0x7F >> size
    for i in range(1, size):
        if at[i] & 0xC0 != 0x80:
            return Character(0, 1, SEPARATOR)
        code = code << 6 | at[i] & 0x3F
    if code >= N_CODE_POINTS or size != 2 + (code >= 0x800) + (code >= 0x10000) or code < 0x80:
        return Character(0, 1, SEPARATOR)
    return Character(code, size, r.kinds[code])


cdef inline uint8_t lower(uint8_t byte) noexcept nogil:
    return byte | (<uint8_t>(byte - c'A') < 26) << 5


cdef inline void write(Reader* r, const char* text) noexcept nogil:
    while text[0] and r.size < TOKEN_BYTES:
        r.token[r.size] = text[0]
        r.size += 1
        text += 1


cdef inline void take(Reader* r, Character c) noexcept nogil:
    """Move past a character, adding it to the token."""
    cdef int i
    if r.size < TOKEN_BYTES:
        for i in range(c.size):
            r.token[r.size + i] = lower(r.at[i])
        r.size += c.size
    r.at += c.size


cdef inline const uint8_t* after(const Reader* r, const uint8_t* at, const char* text) noexcept nogil:
    """Where `text`, in either case, ends if it starts at `at`; otherwise `at`."""
    cdef int64_t i = 0
    while text[i]:
        if i >= r.end - at or lower(at[i]) != <uint8_t>text[i]:
            return at
        i += 1
    return at + i


cdef inline const uint8_t* after_keycap(const Reader* r, const uint8_t* at) noexcept nogil:
    if not (c'0' <= at[0] <= c'9' or at[0] == c'#' or at[0] == c'*'):
        return at
    cdef const uint8_t* cap = after(r, at + 1, b"\xef\xb8\x8f")
    cdef const uint8_t* end = after(r, cap, b"\xe2\x83\xa3")
    return end if end != cap else at


cdef inline void take_run(Reader* r, int kinds) noexcept nogil:
    """Take characters whose kind's bit is set in `kinds`, with their marks."""
    cdef Character c
    while True:
        c = peek(r, r.at)
        if c.kind == INVISIBLE:
            r.at += c.size
        elif (kinds | 1 << MARK) >> c.kind & 1 and after_keycap(r, r.at) == r.at:
            take(r, c)
        else:
            return


cdef inline void take_two_byte_letters(Reader* r) noexcept nogil:
    """A short cut through words in Cyrillic, Greek, Arabic or Hebrew."""
    cdef const uint8_t* at = r.at
    cdef int size = r.size
    cdef int limit = min(r.end - at - 1 + size, TOKEN_BYTES)
    while size < limit and 0xC2 <= at[0] < 0xE0 and at[1] & 0xC0 == 0x80:
        if r.kinds[(at[0] & 0x1F) << 6 | at[1] & 0x3F] != LETTER:
            break
        memcpy(r.token + size, at, 2)
        size += 2
        at += 2
    r.at, r.size = at, size


cdef inline void take_word(Reader* r) noexcept nogil:
    take_two_byte_letters(r)
    if r.at < r.end and r.at[0] == c' ':
        return
    take_run(r, 1 << LETTER)
    cdef Character c = peek(r, r.at)
    cdef const uint8_t* end
    if c.kind == APOSTROPHE:
        end = after(r, r.at + c.size, b"t")
        if end != r.at + c.size and peek(r, end).kind not in (LETTER, MARK):
            write(r, b"'t")
            r.at = end
    r.word_end = r.at


cdef inline bint take_link(Reader* r) noexcept nogil:
    """Reduce a link to its site: paths are mostly unique, and their pieces are not the writer's words."""
    cdef const uint8_t* host = after(r, r.at, b"http://")
    if host == r.at:
        host = after(r, r.at, b"https://")
    host = after(r, host, b"www.")
    if host == r.at or peek(r, host).kind != LETTER:
        return False
    r.at = host
    write(r, b"http://")
    cdef Character c = peek(r, r.at)
    while c.kind in (LETTER, MARK) or (c.code in (c'.', c'-') and peek(r, r.at + 1).kind == LETTER):
        take(r, c)
        c = peek(r, r.at)
    if c.code in (c'/', c':', c'?', c'#'):
        while c.kind in (LETTER, MARK) or (c' ' < c.code < 0x7F and c.code not in (c'<', c'>', c'"')):
            r.at += c.size
            c = peek(r, r.at)
    return True


cdef inline void take_emoji(Reader* r, Character c) noexcept nogil:
    take(r, c)
    while True:
        c = peek(r, r.at)
        if c.kind == EMOJI_TAG or 0x1F3FB <= c.code <= 0x1F3FF:  # skin tones
            take(r, c)
        elif c.code == JOINER and peek(r, r.at + c.size).kind == EMOJI:
            take(r, c)
            take(r, peek(r, r.at))
        elif c.kind == INVISIBLE:
            r.at += c.size
        else:
            return


cdef inline void take_tag(Reader* r, Character sign) noexcept nogil:
    """A hashtag or a mention. The @ of an e-mail address starts neither."""
    cdef bint in_address = sign.kind == AT and r.at == r.word_end
    r.at += sign.size
    cdef int first = peek(r, r.at).kind
    r.in_address |= in_address and first == LETTER
    if first in (LETTER, UNSPACED) and not in_address and after_keycap(r, r.at) == r.at:
        write(r, b"#" if sign.kind == HASH else b"@")
        # In Japanese and Chinese, the message follows a Latin handle without a space.
        take_run(r, 1 << LETTER | (sign.kind == HASH or first == UNSPACED) << UNSPACED)


cdef inline bint next_token(Reader* r) noexcept nogil:
    """Read the next token of a post into `r.token`; false at the end of the post."""
    cdef Character c
    cdef const uint8_t* end
    r.size = 0
    while r.size == 0 and r.at < r.end:
        if r.at[0] == c' ':
            r.at += 1
            continue
        c = peek(r, r.at)
        end = after_keycap(r, r.at)
        if end != r.at:
            take(r, c)
            write(r, b"\xe2\x83\xa3")
            r.at = end
        elif c.kind == LETTER:
            if lower(r.at[0]) not in (c'h', c'w') or not take_link(r):
                take_word(r)
        elif c.kind == UNSPACED:
            take(r, c)
            take_run(r, 0)
        elif c.kind == EMOJI:
            take_emoji(r, c)
        elif c.kind == FLAG_HALF:
            take(r, c)
            if peek(r, r.at).kind == FLAG_HALF:
                take(r, peek(r, r.at))
        elif c.kind == HASH or c.kind == AT:
            take_tag(r, c)
        else:
            r.at += c.size
    return r.size > 0


cdef inline bint next_account(Reader* r) noexcept nogil:
    """Read the next handle or id from a list of followed accounts."""
    cdef Character c
    r.size = 0
    while r.at < r.end:
        c = peek(r, r.at)
        if c.code > c' ' and c.code not in (c',', c';', c'|', c'[', c']', c'"', c"'") and (
            c.code < 0x80 or c.kind in (LETTER, MARK, UNSPACED, EMOJI)
        ):
            if r.size == 0 and c.code == c'@':
                r.at += 1
                continue
            if r.size == 0:
                write(r, b"follows:@")
            take(r, c)
        elif r.size:
            break
        else:
            r.at += c.size
    return r.size > 0
