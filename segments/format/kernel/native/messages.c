/* Kafka's internal messages, read by their layouts. See twin/messages.py, and format/wire.py for the encoding.
 * Each reader returns a new reference, or NULL: with an exception if Python failed, and without one for bad bytes. */
#include "kernel.h"

/* The places in wire.py's FieldSpec and MessageLayout, the order of its TYPES, and its limits. */
enum { NAME, TYPE, ARRAY, NULLABLE, TAG, DEFAULT, LAYOUT, CODE, SLOT_SIZE };
enum { SLOTS, FLEXIBLE, BY_TAG, UNTAGGED, DEFAULTS, LAYOUT_SIZE };
enum { BOOL, INT8, INT16, UINT16, INT32, UINT32, INT64, FLOAT64, UUID, STRING, BYTES, STRUCT };
enum { MAX_STRING = 0x7fff, MAX_ARRAY = 1000000, MAX_TAGS = 10000, FRAME_VERSION = 1 };

typedef struct {
    const uint8_t *p, *end;
    bool builds; /* otherwise the bytes are only checked, and every value is None */
} Reader;

#define AT PyTuple_GetItem
#define BUILT(r, value) ((r)->builds ? (value) : Py_NewRef(Py_None))

static PyObject *read_struct(Reader *r, PyObject *layout);

static bool has_size(PyObject *tuple, Py_ssize_t size) {
    return PyTuple_Size(tuple) == size || PyErr_Format(PyExc_TypeError, "expected a tuple of %zd", size);
}

static const uint8_t *take(Reader *r, int64_t size) {
    return size < 0 || size > r->end - r->p ? NULL : (r->p += size) - size;
}

static bool read_count(Reader *r, int32_t *out) {
    uint64_t raw;
    return read_unsigned(&r->p, r->end, 32, &raw) && (*out = (int32_t)raw, true);
}

/* A length prefix. Below zero is null. */
static bool read_size(Reader *r, bool flexible, int width, int64_t *out) {
    int32_t count;
    if (flexible) return read_count(r, &count) && (*out = (int64_t)count - 1, true);
    const uint8_t *p = take(r, width);
    return p && (*out = width == 2 ? (int16_t)be16(p) : (int32_t)be32(p), true);
}

static PyObject *uuid_object(const uint8_t *p) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    char text[22], *o = text;
    for (int i = 0; i < 5; i++, p += 3)
        for (int shift = 26; shift >= 8; shift -= 6) *o++ = digits[be32(p) >> shift & 63];
    o[0] = digits[*p >> 2], o[1] = digits[(*p & 3) << 4];
    return PyUnicode_FromStringAndSize(text, sizeof text);
}

static PyObject *number_object(long code, const uint8_t *p) {
    switch (code) {
    case BOOL: return PyBool_FromLong(*p);
    case INT8: return PyLong_FromLong((int8_t)*p);
    case INT16: return PyLong_FromLong((int16_t)be16(p));
    case UINT16: return PyLong_FromLong(be16(p));
    case INT32: return PyLong_FromLong((int32_t)be32(p));
    case UINT32: return PyLong_FromUnsignedLong(be32(p));
    case INT64: return PyLong_FromLongLong((int64_t)be64(p));
    case FLOAT64: return PyFloat_FromDouble((union { uint64_t bits; double value; }){be64(p)}.value);
    default: return uuid_object(p);
    }
}

static PyObject *text_object(Slice s) {
    char *text = PyMem_Malloc(3 * s.size + 1); /* an invalid byte becomes three */
    PyObject *string = text ? PyUnicode_FromStringAndSize(text, java_text(text, s) - text) : PyErr_NoMemory();
    PyMem_Free(text);
    return string;
}

/* A field's value, or one element of it if it is an array. */
static PyObject *read_single(Reader *r, PyObject *slot, long code, bool flexible, bool nullable) {
    static const int widths[] = {1, 1, 2, 2, 4, 4, 8, 8, 16};
    const uint8_t *p;
    if (code >= BOOL && code <= UUID) return (p = take(r, widths[code])) ? BUILT(r, number_object(code, p)) : NULL;
    if (code == STRUCT) {
        int32_t present = 1;
        if (nullable && AT(slot, TAG) == Py_None) {
            if (!(p = take(r, 1))) return NULL;
            present = *p < 0x80;
        } else if (nullable && !read_count(r, &present)) return NULL;
        return present > 0 ? read_struct(r, AT(slot, LAYOUT)) : Py_NewRef(Py_None);
    }
    int64_t size;
    if (!read_size(r, flexible, code == STRING ? 2 : 4, &size)) return NULL;
    if (size < 0) return nullable ? Py_NewRef(Py_None) : NULL;
    if ((code == STRING && size > MAX_STRING) || !(p = take(r, size))) return NULL;
    return BUILT(r, code == STRING ? text_object((Slice){p, size}) : PyBytes_FromStringAndSize((const char *)p, size));
}

static PyObject *read_value(Reader *r, PyObject *slot, bool flexible) {
    long code = PyLong_AsLong(AT(slot, CODE));
    bool nullable = AT(slot, NULLABLE) == Py_True;
    if (AT(slot, ARRAY) != Py_True) return read_single(r, slot, code, flexible, nullable);
    int64_t size;
    if (!read_size(r, flexible, 4, &size) || size > r->end - r->p || size > MAX_ARRAY) return NULL;
    if (size < 0) return nullable ? Py_NewRef(Py_None) : NULL;
    PyObject *items = BUILT(r, PyTuple_New(size));
    for (int64_t i = 0; items && i < size; i++) {
        PyObject *item = read_single(r, slot, code, flexible, false);
        if (item && !r->builds) Py_DECREF(item);
        else if (!item || PyTuple_SetItem(items, i, item) < 0) Py_CLEAR(items);
    }
    return items;
}

static bool read_field(Reader *r, PyObject *slot, bool flexible, PyObject *fields) {
    PyObject *value = has_size(slot, SLOT_SIZE) ? read_value(r, slot, flexible) : NULL;
    bool done = value && (!r->builds || PyDict_SetItem(fields, AT(slot, NAME), value) == 0);
    Py_XDECREF(value);
    return done;
}

/* What a table has under this number: a borrowed reference, or NULL. */
static PyObject *look_up(PyObject *table, long number) {
    PyObject *key = PyLong_FromLong(number), *found = key ? PyDict_GetItemWithError(table, key) : NULL;
    Py_XDECREF(key);
    return found;
}

static bool read_tagged(Reader *r, PyObject *by_tag, PyObject *fields) {
    int32_t count, tag, size;
    if (!read_count(r, &count) || count < 0 || count > MAX_TAGS) return false;
    while (count--) {
        if (!read_count(r, &tag) || !read_count(r, &size)) return false;
        PyObject *slot = look_up(by_tag, tag);
        if (slot ? slot == Py_None || !read_field(r, slot, true, fields) : PyErr_Occurred() || !take(r, size))
            return false;
    }
    return true;
}

static PyObject *read_struct(Reader *r, PyObject *layout) {
    if (!has_size(layout, LAYOUT_SIZE)) return NULL;
    bool flexible = AT(layout, FLEXIBLE) == Py_True;
    PyObject *slots = AT(layout, UNTAGGED), *fields = BUILT(r, PyDict_Copy(AT(layout, DEFAULTS)));
    for (Py_ssize_t i = 0, count = PyTuple_Size(slots); fields && i < count; i++)
        if (!read_field(r, AT(slots, i), flexible, fields)) Py_CLEAR(fields);
    if (fields && flexible && !read_tagged(r, AT(layout, BY_TAG), fields)) Py_CLEAR(fields);
    return fields;
}

/* The fields of a whole framed message. `known` gets its entry in the table. */
static PyObject *read_framed(Reader *r, PyObject *table, PyObject **known) {
    int32_t frame, type, version;
    if (!read_count(r, &frame) || !read_count(r, &type) || !read_count(r, &version)) return NULL;
    if (frame != FRAME_VERSION || (uint32_t)(type | version) > 0x7fff) return NULL;
    if (!(*known = look_up(table, version << 16 | type)) || !has_size(*known, 2)) return NULL;
    PyObject *fields = read_struct(r, AT(*known, 1));
    if (r->p != r->end) Py_CLEAR(fields);
    return fields;
}

static PyObject *or_none(PyObject *result) { return result || PyErr_Occurred() ? result : Py_NewRef(Py_None); }

PyObject *py_read_struct(PyObject *self, PyObject *args) {
    Py_buffer data;
    Py_ssize_t at;
    PyObject *layout, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*nO", &data, &at, &layout)) return NULL;
    if (at >= 0 && at <= data.len) {
        const uint8_t *start = data.buf;
        Reader r = {start + at, start + data.len, true};
        PyObject *fields = read_struct(&r, layout);
        if (fields) result = Py_BuildValue("Nn", fields, (Py_ssize_t)(r.p - start));
    }
    PyBuffer_Release(&data);
    return or_none(result);
}

/* `blank._replace(fields=fields)`, where `fields` is the last of four. */
static PyObject *filled(PyObject *blank, PyObject *fields) {
    PyObject *parts = has_size(blank, 4) ? PyTuple_Pack(4, AT(blank, 0), AT(blank, 1), AT(blank, 2), fields) : NULL;
    PyObject *args = parts ? PyTuple_Pack(1, parts) : NULL;
    PyObject *message = args ? ((newfunc)PyType_GetSlot(&PyTuple_Type, Py_tp_new))(Py_TYPE(blank), args, NULL) : NULL;
    Py_XDECREF(parts);
    Py_XDECREF(args);
    return message;
}

PyObject *py_read_framed(PyObject *self, PyObject *args) {
    Py_buffer value;
    PyObject *known;
    if (!has_size(args, 2) || PyObject_GetBuffer(AT(args, 0), &value, PyBUF_SIMPLE) < 0) return NULL;
    Reader r = {value.buf, (const uint8_t *)value.buf + value.len, true};
    PyObject *fields = read_framed(&r, AT(args, 1), &known), *message = fields ? filled(AT(known, 0), fields) : NULL;
    Py_XDECREF(fields);
    PyBuffer_Release(&value);
    return or_none(message);
}

static PyObject *without_defaults(PyObject *fields, PyObject *layout);

/* A field's value, in which every struct is without its defaults. */
static PyObject *written_value(PyObject *value, PyObject *slot) {
    PyObject *layout = AT(slot, LAYOUT);
    if (layout == Py_None || value == Py_None) return Py_NewRef(value);
    if (AT(slot, ARRAY) != Py_True) return without_defaults(value, layout);
    PyObject *items = PySequence_List(value);
    for (Py_ssize_t i = 0; items && i < PyList_Size(items); i++) {
        PyObject *item = without_defaults(PyList_GetItem(items, i), layout);
        if (!item || PyList_SetItem(items, i, item) < 0) Py_CLEAR(items);
    }
    return items;
}

static PyObject *without_defaults(PyObject *fields, PyObject *layout) {
    if (!has_size(layout, LAYOUT_SIZE)) return NULL;
    PyObject *slots = AT(layout, SLOTS), *kept = PyDict_New();
    for (Py_ssize_t i = 0, count = PyTuple_Size(slots); kept && i < count; i++) {
        PyObject *slot = AT(slots, i), *written = NULL;
        PyObject *value = has_size(slot, SLOT_SIZE) ? PyObject_GetItem(fields, AT(slot, NAME)) : NULL;
        int omitted = value ? 0 : -1;
        if (value && AT(slot, TAG) != Py_None) omitted = PyObject_RichCompareBool(value, AT(slot, DEFAULT), Py_EQ);
        if (!omitted) written = written_value(value, slot);
        if (omitted != 1 && (!written || PyDict_SetItem(kept, AT(slot, NAME), written) < 0)) Py_CLEAR(kept);
        Py_XDECREF(value);
        Py_XDECREF(written);
    }
    return kept;
}

PyObject *py_without_defaults(PyObject *self, PyObject *args) {
    return has_size(args, 2) ? without_defaults(AT(args, 0), AT(args, 1)) : NULL;
}

static bool holds_any(Slice value, PyObject *words) {
    for (Py_ssize_t i = 0, size; i < PyTuple_Size(words); i++) {
        char *word;
        if (PyBytes_AsStringAndSize(AT(words, i), &word, &size) < 0) return true;
        if (!size || memmem(value.data, value.size, word, size)) return true;
    }
    return false;
}

PyObject *py_sift_framed(PyObject *self, PyObject *args) {
    Py_buffer body;
    PyObject *table, *words, *known, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*O!O!", &body, &PyDict_Type, &table, &PyTuple_Type, &words)) return NULL;
    const uint8_t *p = body.buf, *end = p + body.len;
    char *kept = PyMem_Malloc(body.len + 1);
    Py_ssize_t size = 0, count = 0, dropped = 0;
    for (Record r; kept && !PyErr_Occurred() && read_record(p, end, &r); p = r.end) {
        Reader value = {r.value.data, r.value.data + (r.value.size > 0 ? r.value.size : 0), false};
        PyObject *sound = read_framed(&value, table, &known);
        if (sound && !holds_any(r.value, words)) dropped++;
        else memcpy(kept + size, p, r.end - p), size += r.end - p, count++;
        Py_XDECREF(sound);
    }
    if (!kept) PyErr_NoMemory();
    else if (p == end && !PyErr_Occurred()) result = Py_BuildValue("y#nn", kept, size, count, dropped);
    PyMem_Free(kept);
    PyBuffer_Release(&body);
    return or_none(result);
}
