// Tasks are claimed one at a time, and the caller works too. It waits only for tasks that a
// helper has begun, so a helper that the system has put aside delays nobody.
#include "pool.hpp"

#if !defined(_WIN32)
#include <pthread.h>
#endif

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

namespace softhull {
namespace {

// Spins for about the serial part of a round, since waking a sleeper costs more.
template <class Ready>
bool soon(const Ready& ready) {
  const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > until) {
      return false;
    }
    std::this_thread::yield();
  }
  return true;
}

struct Job {
  void (*task)(const void*, Index);
  const void* context;
  Index count;
  int seats;  // helpers that may still join
  std::atomic<Index> next{0};
  std::atomic<Index> done{0};
  std::mutex mutex;
  std::condition_variable finished;
  std::exception_ptr failure;

  void work() {
    for (Index i; (i = next++) < count;) {
      try {
        task(context, i);
      } catch (...) {
        std::lock_guard lock(mutex);
        failure = std::current_exception();
      }
      if (++done == count) {
        std::lock_guard lock(mutex);
        finished.notify_one();
      }
    }
  }

  void wait() {
    const auto all_done = [this] { return done == count; };
    if (!soon(all_done)) {
      std::unique_lock lock(mutex);
      finished.wait(lock, all_done);
    }
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
};

class Pool {
 public:
  // Helpers turn to the newest job. An older one is still finished by its caller.
  void post(const std::shared_ptr<Job>& job) {
    std::lock_guard lock(mutex_);
    try {
      for (; helpers_ < job->seats; helpers_++) {
        std::thread([this] { serve(); }).detach();
      }
    } catch (const std::system_error&) {
      // The process may start no more threads, so those that exist do the work.
    }
    job_ = job;
    posted_++;
    for (int i = 0; i < job->seats; i++) {
      wake_.notify_one();
    }
  }

 private:
  void serve() {
    for (std::uint64_t seen = 0;;) {
      const auto news = [&] { return posted_ != seen; };
      std::unique_lock lock(mutex_);
      wake_.wait(lock, news);
      seen = posted_;
      if (job_->seats == 0) {
        continue;
      }
      job_->seats--;
      const std::shared_ptr<Job> job = job_;
      lock.unlock();
      job->work();
      soon(news);
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::shared_ptr<Job> job_;
  std::atomic<std::uint64_t> posted_{0};
  int helpers_ = 0;
};

// Never destroyed, because helpers outlive main. A forked child has none of the helpers and
// may have inherited a held lock, so it starts a pool of its own.
Pool* pool = [] {
#if !defined(_WIN32)
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
  return new Pool;
}();

struct Buffer {
  void* memory = nullptr;
  Index bytes = 0;
  ~Buffer() { std::free(memory); }
};

}  // namespace

void run_tasks(Index count, int threads, void (*task)(const void*, Index), const void* context) {
  if (threads <= 1 || count <= 1) {
    for (Index i = 0; i < count; i++) {
      task(context, i);
    }
    return;
  }
  const auto job = std::make_shared<Job>();
  job->task = task;
  job->context = context;
  job->count = count;
  job->seats = int(count < threads ? count : threads) - 1;
  pool->post(job);
  job->work();
  job->wait();
}

void* scratch(Scratch which, Index bytes) {
  thread_local Buffer buffers[int(Scratch::count)];
  Buffer& buffer = buffers[int(which)];
  if (!buffer.memory || bytes > buffer.bytes) {
    void* larger = std::calloc(bytes + 64, 1);
    if (!larger) {
      throw std::bad_alloc();
    }
    std::free(buffer.memory);
    buffer.memory = larger;
    buffer.bytes = bytes;
  }
  return reinterpret_cast<void*>((reinterpret_cast<std::uintptr_t>(buffer.memory) + 63) / 64 * 64);
}

}  // namespace softhull
