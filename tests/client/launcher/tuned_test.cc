// Real kernels through the C API. This program counts what each thread allocates and locks.
#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <new>

#include "tests/client/launcher/fixture.h"

namespace {

thread_local int64_t allocations = 0;
thread_local int64_t locks = 0;

}  // namespace

// The sanitizers bring their own versions of these.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
constexpr bool kCounting = true;

#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static const auto lock =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  ++locks;
  return lock(mutex);
}

}  // extern "C"
#pragma GCC visibility pop
#else
constexpr bool kCounting = false;
#endif

namespace gemmtune {
namespace {

class Tuned : public LauncherTest {
 protected:
  static constexpr int kRows = 8;
  static constexpr int kN = 24;
  static constexpr int kK = 16;
  static constexpr int kPitch = 28;
  static constexpr float kUntouched = -1;

  Tuned() {
    options_.db = db_.c_str();
    options_.on_miss = GEMMTUNE_ON_MISS_WAIT;
    for (size_t i = 0; i < x_.size(); ++i) x_[i] = static_cast<float>(i % 7);
    for (size_t i = 0; i < w_.size(); ++i) w_[i] = static_cast<float>(i % 5);
    for (size_t i = 0; i < bias_.size(); ++i) bias_[i] = static_cast<float>(i);
    operands_.a = x_.data();
    operands_.b = w_.data();
    operands_.bias = bias_.data();
    operands_.out = out_.data();
    operands_.workspace = workspace_.get();
    operands_.workspace_bytes = kMiB;
  }

  static Problem Padded(int rows, int k) {
    Problem problem = CpuGemm(rows, kN, k);
    problem.flags = GEMMTUNE_BIAS;
    problem.a.row = problem.b.row = problem.out.row = kPitch;
    return problem;
  }

  // Sums of small whole numbers are exact.
  void ExpectRight(const Launcher& launcher, int rows, int k) {
    std::vector<float> want(out_.size(), kUntouched);
    out_.assign(want.begin(), want.end());
    for (int m = 0; m < rows; ++m) {
      for (int n = 0; n < kN; ++n) {
        float& sum = want[m * kPitch + n] = bias_[n];
        for (int i = 0; i < k; ++i) sum += x_[m * kPitch + i] * w_[n * kPitch + i];
      }
    }
    ASSERT_TRUE(launcher.Launch(Padded(rows, k), operands_));
    EXPECT_EQ(out_, want);
  }

  Path db_ = scratch_.path() / "store.db";
  std::vector<float> x_ = std::vector<float>(kRows * kPitch);
  std::vector<float> w_ = std::vector<float>(kN * kPitch);
  std::vector<float> bias_ = std::vector<float>(kN);
  std::vector<float> out_ = std::vector<float>(kRows * kPitch);
  std::unique_ptr<void, void (*)(void*)> workspace_{std::aligned_alloc(256, kMiB), std::free};
  Operands operands_;
};

// One test, as compiling the candidates is most of its cost.
TEST_F(Tuned, OneSweepServesARangeAndItsHitsNeitherAllocateNorLock) {
  const Launcher launcher(options_);
  const auto counts = [] { return std::pair(allocations, locks); };
  const auto before_miss = counts();
  ExpectRight(launcher, 3, kK);
  EXPECT_EQ(allocations > before_miss.first && locks > before_miss.second, kCounting);

  launcher.Freeze();
  for (int rows = 1; rows <= kRows; ++rows) ExpectRight(launcher, rows, kK);
  ExpectRight(launcher, 5, /*k=*/0);

  const auto before_hits = counts();
  int failures = 0;
  for (int i = 0; i < 1000; ++i) failures += !launcher.Launch(Padded(i % kRows + 1, kK), operands_);
  EXPECT_EQ(counts(), before_hits);
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(launcher.GetStats().jit, 1 + kRows + 1 + 1000);
}

}  // namespace
}  // namespace gemmtune
