#pragma once

enum {
	MAX_SYMBOL_NAME = 1023
};

/* A C++ or Rust function's name without its parameters; any other as it is. Long ones are cut. */
void demangle(char name[MAX_SYMBOL_NAME + 1], const char *symbol);
