// Prints one core's float32 multiply-add rate, in GFLOP/s. Build it with -O2 -march=native.
#include <chrono>
#include <cstdio>

#if defined(__AVX512F__)
constexpr int bytes = 64;
#elif defined(__AVX__)
constexpr int bytes = 32;
#else
constexpr int bytes = 16;
#endif
using Vector = float __attribute__((vector_size(bytes)));

int main(int count, char**) {
  constexpr long chains = 12, turns = 20'000'000;  // enough chains to hide the latency
  const Vector factor = Vector{} + 0.5f * count, term = factor + 1;
  Vector sums[chains];
  for (int c = 0; c < chains; c++) sums[c] = term + float(c);
  const auto start = std::chrono::steady_clock::now();
  for (long turn = 0; turn < turns; turn++) {
#pragma GCC unroll 12
    for (int c = 0; c < chains; c++) sums[c] = sums[c] * factor + term;
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  float total = 0;
#pragma GCC unroll 12
  for (int c = 0; c < chains; c++) total += sums[c][0];
  std::printf("%f\n", 2.0 * chains * turns * (bytes / 4) / seconds.count() / 1e9);
  return total < 0;
}
