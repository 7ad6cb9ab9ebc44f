// Rows in LIBSVM's text format: some leading numbers, then index:value pairs, and a newline.
#pragma once
#include <Python.h>

#include <cmath>
#include <cstring>

#include "api.hpp"

namespace softhull {

enum class Fault { none, leading, pair, order, range, value };

// Arrays with room for every line and every colon of the text.
struct TextRows {
  double* leading;
  double* values;
  std::int32_t* columns;
  Index* starts;
  Index* lines;
  Index count = 0;
};

// Reads a text that ends in a zero byte. It needs the GIL, as Python's strtod ignores the locale.
class RowReader {
 public:
  const char* at;  // after a fault, the start of its word

  RowReader(const char* text, Index size) : at(text), end(text + size) {}

  Fault read(Index leading, Index largest_index, TextRows& out) {
    Index stored = 0;
    out.starts[0] = 0;
    for (Index line = 0; at < end; line++) {
      if (next_word()) {
        for (Index k = 0; k < leading; k++) {
          if (!next_word() || !number(at, out.leading[out.count * leading + k])) {
            return Fault::leading;
          }
        }
        if (next_word() && !std::strncmp(at, "qid:", 4)) {
          while (!ends_word(at)) {
            at++;
          }
        }
        for (Index last = -1; next_word(); stored++) {
          const char* digits = at + (*at == '+');
          const char* next = digits;
          Index index = 0;
          for (; '0' <= *next && *next <= '9'; next++) {
            if (index <= largest_index) {
              index = 10 * index + (*next - '0');
            }
          }
          if (next == digits || *next != ':') {
            return Fault::pair;
          }
          if (index > largest_index) {
            return Fault::range;
          }
          if (index <= last) {
            return Fault::order;
          }
          for (next++; *next == ' ' || *next == '\t';) {
            next++;  // as C's strtod skips them
          }
          if (!number(next, out.values[stored])) {
            return Fault::value;
          }
          last = index;
          out.columns[stored] = std::int32_t(index);
        }
        out.lines[out.count] = line;
        out.starts[++out.count] = stored;
      }
      while (at < end && *at++ != '\n') {
      }
    }
    return Fault::none;
  }

 private:
  const char* const end;

  bool ends_word(const char* p) const {
    return p == end || *p == ' ' || *p == '\t' || *p == '\n' || *p == '#';
  }

  bool next_word() {
    while (*at == ' ' || *at == '\t') {
      at++;
    }
    return !ends_word(at);
  }

  // Moves past the word, if the rest of it is a finite number.
  bool number(const char* from, double& out) {
    char* next = nullptr;
    out = PyOS_string_to_double(from, &next, nullptr);
    if (next == from) {
      PyErr_Clear();
    }
    if (next == from || !std::isfinite(out) || !ends_word(next)) {
      return false;
    }
    at = next;
    return true;
  }
};

}  // namespace softhull
