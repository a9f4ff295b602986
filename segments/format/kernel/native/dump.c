#include "kernel.h"

PyMethodDef dump_methods[] = {{NULL, NULL, 0, NULL}};
