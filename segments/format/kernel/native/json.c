/* Records as lines of JSON. See twin/json_lines.py. */
#include "text.h"

/* The writers do not check their room. A byte of text takes at most six, as \u0000 does. */
enum { MOST_PER_BYTE = 6, FIELD_ROOM = sizeof "_base64\": \"====\"", NUMBERS_ROOM = 100 };

typedef struct {
    char *start, *at, *limit;
} Output;

static bool reserve(Output *out, size_t room) {
    if ((size_t)(out->limit - out->at) >= room) return true;
    size_t used = out->at - out->start, size = 2 * used + room;
    char *start = realloc(out->start, size);
    if (!start) return PyErr_NoMemory(), false;
    *out = (Output){start, start + used, start + size};
    return true;
}

static bool put(Output *out, const char *text, size_t size) {
    if (!reserve(out, size)) return false;
    out->at = (char *)memcpy(out->at, text, size) + size;
    return true;
}
#define PUT(out, literal) put(out, literal, sizeof literal - 1)

static inline char *unicode_escape(char *o, uint32_t unit) {
    o = TEXT(o, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4) *o++ = "0123456789abcdef"[unit >> shift & 15];
    return o;
}

/* Whether these 16 bytes all stand for themselves. */
static inline bool need_no_escape(const uint8_t *p) {
    uint8_t __attribute__((vector_size(16))) bytes;
    memcpy(&bytes, p, sizeof bytes);
    __typeof__(bytes == 0) special = (bytes < ' ') | (bytes > '~') | (bytes == '"') | (bytes == '\\');
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    return !(halves[0] | halves[1]);
}

/* The text between the quotes, or NULL if the bytes are not UTF-8. */
static char *escaped(char *o, const uint8_t *p, const uint8_t *end) {
    static const char letters[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *tried = p; p < end;) {
        if (p >= tried && end - p >= 16) {
            tried = p + 16;
            if (need_no_escape(p)) {
                o = (char *)memcpy(o, p, 16) + 16, p += 16;
                continue;
            }
        }
        uint32_t code = *p++;
        if (code < 0x80) {
            if (letters[code]) *o++ = '\\', *o++ = letters[code];
            else if (code >= ' ' && code <= '~') *o++ = (char)code;
            else o = unicode_escape(o, code);
            continue;
        }
        int more = code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
        if (code < 0xC0 || code >= 0xF8 || end - p < more) return NULL;
        code &= 0x3F >> more;
        for (int i = 0; i < more; i++, p++) {
            if ((*p & 0xC0) != 0x80) return NULL;
            code = code << 6 | (*p & 0x3F);
        }
        if (code < lowest[more] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return NULL;
        if (code >= 0x10000) o = unicode_escape(o, 0xD800 | (code - 0x10000) >> 10), code = 0xDC00 | (code & 0x3FF);
        o = unicode_escape(o, code);
    }
    return o;
}

static char *base64(char *o, const uint8_t *p, Py_ssize_t left) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (Py_ssize_t at = 0; left > 0; at += 3, left -= 3) {
        uint32_t bits = p[at] << 16 | (left > 1 ? p[at + 1] << 8 : 0) | (left > 2 ? p[at + 2] : 0);
        for (int i = 0; i < 4; i++) *o++ = i <= left ? alphabet[bits >> (18 - 6 * i) & 63] : '=';
    }
    return o;
}

/* The rest of a member whose name has been written but for its closing quote. `field` is bytes or None. */
static bool put_field(Output *out, PyObject *field) {
    if (field == Py_None) return PUT(out, "\": null");
    char *data;
    Py_ssize_t size;
    if (!field || PyBytes_AsStringAndSize(field, &data, &size) < 0) return false;
    if (!reserve(out, FIELD_ROOM + MOST_PER_BYTE * (size_t)size)) return false;
    const uint8_t *p = (const uint8_t *)data;
    char *o = escaped(TEXT(out->at, "\": \""), p, p + size);
    if (!o) o = base64(TEXT(out->at, "_base64\": \""), p, size);
    out->at = TEXT(o, "\"");
    return true;
}

/* A key and a value, which are the items of a record or a header from `first` on. */
static bool put_pair(Output *out, PyObject *tuple, Py_ssize_t first) {
    return tuple && PUT(out, "\"key") && put_field(out, PyTuple_GetItem(tuple, first)) && PUT(out, ", \"value") &&
           put_field(out, PyTuple_GetItem(tuple, first + 1));
}

static bool put_payloads(Output *out, PyObject *record) {
    PyObject *headers = PyTuple_GetItem(record, 4);
    Py_ssize_t count = headers ? PyTuple_Size(headers) : -1;
    bool ok = count >= 0 && PUT(out, ", ") && put_pair(out, record, 2) && PUT(out, ", \"headers\": [");
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = (i ? PUT(out, ", {") : PUT(out, "{")) && put_pair(out, PyTuple_GetItem(headers, i), 0) && PUT(out, "}");
    return ok && PUT(out, "]");
}

static bool get_number(PyObject *record, Py_ssize_t at, long long *value) {
    PyObject *item = PyTuple_GetItem(record, at);
    return item && ((*value = PyLong_AsLongLong(item)) != -1 || !PyErr_Occurred());
}

static bool put_numbers(Output *out, PyObject *record) {
    long long offset, time;
    if (!get_number(record, 0, &offset) || !get_number(record, 1, &time) || !reserve(out, NUMBERS_ROOM)) return false;
    char *o = TEXT(FIELD(out->at, ", \"offset\": ", offset), ", \"timestamp\": ");
    out->at = time == -1 ? TEXT(o, "null") : number(o, time);
    return true;
}

PyObject *py_json_lines(PyObject *self, PyObject *args) {
    PyObject *records;
    const char *start, *middle, *end;
    Py_ssize_t start_size, middle_size, end_size;
    int payloads;
    if (!PyArg_ParseTuple(args, "O!y#y#y#p", &PyList_Type, &records, &start, &start_size, &middle, &middle_size, &end,
                          &end_size, &payloads))
        return NULL;
    char *memory = malloc(NUMBERS_ROOM);
    if (!memory) return PyErr_NoMemory();
    Output out = {memory, memory, memory + NUMBERS_ROOM};
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(records); i++) {
        PyObject *record = PyList_GetItem(records, i);
        ok = put(&out, start, start_size) && put_numbers(&out, record) && put(&out, middle, middle_size) &&
             (!payloads || put_payloads(&out, record)) && put(&out, end, end_size) && PUT(&out, "}\n");
    }
    PyObject *lines = ok ? PyBytes_FromStringAndSize(out.start, out.at - out.start) : NULL;
    free(out.start);
    return lines;
}
