// Threads and their scratch memory.
#pragma once
#include "api.hpp"

namespace softhull {

// Calls task(context, i) for each i below count, on the caller and on up to threads - 1 helpers.
void run_tasks(Index count, int threads, void (*task)(const void*, Index), const void* context);

// `work` counts multiply-adds; a small loop ends before a helper could join it.
template <class Task>
static void parallel_for(Index count, int threads, double work, const Task& task) {
  run_tasks(
      count, work < 1e6 ? 1 : threads,
      [](const void* context, Index i) { (*static_cast<const Task*>(context))(i); }, &task);
}

// The last two buffers hold zeros between uses, so whoever writes to them must clear them again.
enum class Scratch { panel, sums, sources, rows, shrunk_rows, zero_slots, zero_normal, count };

// This thread's buffer, aligned to 64 bytes. It starts as zeros whenever it has to grow.
void* scratch(Scratch which, Index bytes);

}  // namespace softhull
