#include "kernel.h"

PyMethodDef search_methods[] = {{NULL, NULL, 0, NULL}};
