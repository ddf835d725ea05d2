#pragma once

enum {
	MAX_SYMBOL_NAME = 1023
};

/* Demangles a C++ or Rust symbol, without parameters, and copies any other. Truncates. */
void demangle(char name[MAX_SYMBOL_NAME + 1], const char *symbol);
