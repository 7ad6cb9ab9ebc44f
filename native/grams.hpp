// The Gram matrix of a small problem, over kernel values that many problems share. A solver reads
// only the rows of the variables that move, so each row is put together when it is first needed.
#pragma once
#include <algorithm>
#include <vector>

#include "pool.hpp"

namespace softhull {

inline Index padded_width(Index count) {
  return (count / gram_padding + 2) * gram_padding;
}

template <class T>
struct Block {
  const T* at;
  Index stride;
};

// Either blocks within each of two runs of variables and between them, or else rows of `first`.
template <class T>
struct StoredValues {
  // `cross` has a row for each variable of the second run
  Block<T> first;
  Block<T> second;
  Block<T> cross;
  Index first_count;
  const Index* positions;  // in `first`, if it is a whole matrix
};

template <class T>
class Gram {
 public:
  GramRows<T> rows;

  Gram(const StoredValues<T>& stored, Index count)
      : s_(stored), count_(count), slots_(count, -1), diagonal_(count) {
    bool in_place = s_.positions && s_.first.stride >= count + gram_padding;
    for (Index v = 0; v < count; v++) {
      const Index k = s_.positions ? s_.positions[v] : v < s_.first_count ? v : v - s_.first_count;
      const Block<T>& block = s_.positions || v < s_.first_count ? s_.first : s_.second;
      diagonal_[v] = block.at[k * (block.stride + 1)];
      in_place &= k == v;
    }
    rows = {s_.first.at, s_.first.stride, nullptr, nullptr, nullptr, nullptr};
    if (in_place) {
      return;
    }
    const Index stride = padded_width(count);
    memory_ = static_cast<T*>(scratch(Scratch::rows, count * stride * sizeof(T)));
    rows = {memory_,
            stride,
            slots_.data(),
            diagonal_.data(),
            [](void* gram, Index v) { static_cast<Gram*>(gram)->fetch(v); },
            this};
  }
  Gram(const Gram&) = delete;

  // Where the variable's row lies in `rows`.
  Index slot(Index v) {
    if (rows.slots && slots_[v] < 0) {
      fetch(v);
    }
    return rows.slots ? slots_[v] : v;
  }

  const T* row(Index v) { return rows.base + slot(v) * rows.stride; }
  T diagonal(Index v) const { return diagonal_[v]; }

 private:
  void fetch(Index v) {
    slots_[v] = used_++;
    T* to = memory_ + slots_[v] * rows.stride;
    const Index a = s_.first_count;
    const Index b = count_ - a;
    if (s_.positions) {
      const T* from = s_.first.at + s_.positions[v] * s_.first.stride;
      for (Index k = 0; k < count_; k++) {
        to[k] = from[s_.positions[k]];
      }
    } else if (v < a) {
      std::copy_n(s_.first.at + v * s_.first.stride, a, to);
      for (Index k = 0; k < b; k++) {
        to[a + k] = s_.cross.at[k * s_.cross.stride + v];
      }
    } else {
      std::copy_n(s_.cross.at + (v - a) * s_.cross.stride, a, to);
      std::copy_n(s_.second.at + (v - a) * s_.second.stride, b, to + a);
    }
    std::fill_n(to + count_, gram_padding, T(0));
  }

  const StoredValues<T> s_;
  const Index count_;
  std::vector<Index> slots_;
  std::vector<T> diagonal_;
  T* memory_ = nullptr;
  Index used_ = 0;
};

// The Gram matrix of some of those variables, whose rows are gathered in the same way.
template <class T>
class ShrunkGram {
 public:
  GramRows<T> rows;

  ShrunkGram(Gram<T>& whole, Indices variables)
      : whole_(whole), variables_(variables), slots_(variables.count, -1) {
    for (Index k = 0; k < variables.count; k++) {
      diagonal_.push_back(whole.diagonal(variables.at[k]));
    }
    const Index stride = padded_width(variables.count);
    memory_ = static_cast<T*>(scratch(Scratch::shrunk_rows, variables.count * stride * sizeof(T)));
    rows = {memory_,
            stride,
            slots_.data(),
            diagonal_.data(),
            [](void* gram, Index k) { static_cast<ShrunkGram*>(gram)->fetch(k); },
            this};
  }
  ShrunkGram(const ShrunkGram&) = delete;

 private:
  void fetch(Index k) {
    slots_[k] = used_++;
    T* to = memory_ + slots_[k] * rows.stride;
    const T* from = whole_.row(variables_.at[k]);
    for (Index l = 0; l < variables_.count; l++) {
      to[l] = from[variables_.at[l]];
    }
    std::fill_n(to + variables_.count, gram_padding, T(0));
  }

  Gram<T>& whole_;
  const Indices variables_;
  std::vector<Index> slots_;
  std::vector<T> diagonal_;
  T* memory_ = nullptr;
  Index used_ = 0;
};

}  // namespace softhull
