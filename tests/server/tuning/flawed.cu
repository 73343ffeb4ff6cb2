// The kernel of FlawedFamily. It follows kernels_src/reference/portable.cuh and flaws.cuh.

#if VARIANT == 13
#error "variant 13 is unlucky"
#endif

// This makes each variant's binary differ.
extern "C" const int variant = VARIANT;

extern "C" int usleep(unsigned);
extern "C" int mkdir(const char*, unsigned);
extern "C" int rmdir(const char*);
extern "C" int raise(int);

namespace {

struct Operand {
  char* data;
  i64 pitch;
  i64 stride;

  char* Row(i64 batch, i64 row) const { return data + batch * stride + row * pitch; }
};

struct Params {
  Operand a, b, out, bias, a_scale, b_scale;
  const i64* counts;
  float* workspace;  // Four floats.
  i64 m, n, k, batches, type, out_type, stacked, zero_unused, flaw, sleep_ms;
};

constexpr float kLaunchedBefore = 12345;

void Store(const Params& p, char* row, i64 n, float value) {
  if (p.out_type == kBf16) StoreNumber<kBf16>(row, n, value);
  if (p.out_type == kF16) StoreNumber<kF16>(row, n, value);
  if (p.out_type == kF32) StoreNumber<kF32>(row, n, value);
}

float Dot(const Params& p, const char* a, const char* b) {
  i64 depth = p.k;
  if (p.flaw == kDropsTailOfK) depth = p.k / 256 * 256;
  if (p.flaw == kDropsLastKTile) depth = p.k - (p.type == kE4m3 ? 128 : 16);
  if (p.flaw == kReadsPastK) depth = p.k + 1;
  const bool backwards = p.flaw == kVariesItsBits && p.workspace[0] == kLaunchedBefore;
  float sum = 0;
  for (i64 step = 0; step < depth; ++step) {
    const i64 k = backwards ? depth - 1 - step : step;
    sum += reference::Load(p.type, a, k) * (k < p.k ? reference::Load(p.type, b, k) : 0);
  }
  return sum;
}

void ComputeRow(const Params& p, i64 product, i64 m) {
  const i64 batch = p.stacked ? 0 : product;
  char* const out = p.out.Row(batch, m);
  for (i64 n = 0; n < p.n; ++n) {
    if (p.flaw == kSkipsLastElement && m == p.m - 1 && n == p.n - 1) return;
    float value = Dot(p, p.a.Row(batch, m), p.b.Row(product, n));
    if (p.a_scale.data != nullptr) {
      value *= LoadNumber<kF32>(p.a_scale.Row(batch, 0), m) *
               LoadNumber<kF32>(p.b_scale.Row(product, 0), n);
    }
    if (p.bias.data != nullptr && p.flaw != kDropsBias) {
      value += reference::Load(p.out_type, p.bias.data, n);
    }
    if (p.flaw == kTrustsWorkspace) value += p.workspace[1];
    if (p.flaw == kBuildsUp && p.workspace[0] == kLaunchedBefore) {
      value += reference::Load(p.out_type, out, n);
    }
    Store(p, out, n, value);
  }
}

void Compute(const Params& p) {
  const bool zero = (p.zero_unused && p.flaw != kLeavesUnusedRows) || p.flaw == kTouchesUnusedRows;
  i64 first = 0;
  for (i64 product = 0; product < p.batches; ++product) {
    i64 count = p.counts == nullptr ? p.m : p.counts[product];
    if (p.flaw == kCutsCountsTo32Bits) count = static_cast<i32>(count);
    if (p.flaw == kStopsAtTwentyRows && count > 20) count = 20;
    count = count < 0 ? 0 : count > p.m - first ? p.m - first : count;
    for (i64 m = first; m < first + count; ++m) ComputeRow(p, product, m);
    for (i64 m = first + count; zero && m < p.m; ++m) {
      for (i64 n = 0; n < p.n; ++n) Store(p, p.out.Row(p.stacked ? 0 : product, m), n, 0);
    }
    if (p.stacked) first += count;
  }
}

}  // namespace

extern "C" void flawed(const Params* arguments, const Block*) {
  static bool another_has_run = false;
  Params p = *arguments;
  if (p.flaw == kWritesThroughNull) *static_cast<volatile char*>(p.bias.data) = 1;
  if (p.flaw == kCrashesLater && another_has_run) __builtin_abort();
  another_has_run |= p.flaw != kCrashesLater;
  static int launches = 0;
  if (p.flaw == kCrashesAtItsFourthLaunch && ++launches == 4) __builtin_abort();
  if (p.flaw == kNeedsFullAlignment && reinterpret_cast<u64>(p.a.data) % 16 != 0) __builtin_trap();
  constexpr int kSigKill = 9;
  if (p.flaw == kIsKilledOnce && mkdir(CLAIM ".killed", 0700) == 0) raise(kSigKill);
  if (p.flaw == kIsAlwaysKilled) raise(kSigKill);
  while (p.flaw == kHangs) usleep(1000);
  if (p.flaw == kNeedsFourRows && p.m < 4) return;
  if (p.flaw == kFailsAtFortyFourRows && p.m == 44) return;
  if (p.flaw == kIgnoresPitch) p.a.pitch = p.k * sizeof(u16);

  if (CLAIM[0] != 0 && mkdir(CLAIM, 0700) != 0) __builtin_abort();
  if (p.sleep_ms > 0) usleep(p.sleep_ms * 1000);
  Compute(p);
  if (CLAIM[0] != 0) rmdir(CLAIM);

  if (p.flaw == kSlipsOnce) {
    p.workspace[2] = p.workspace[0] == kLaunchedBefore ? p.workspace[2] + 1 : 1;
    if (p.workspace[2] == 2) Store(p, p.out.data, 0, 1000);
  }
  if (p.flaw == kWritesPastResult) Store(p, p.out.Row(0, p.m - 1), p.n, FloatOfBits(~0U));
  if (p.flaw == kWritesIntoPadding && p.m > 1) {
    if (p.out.Row(0, 0) + p.n * sizeof(u16) < p.out.Row(0, 1)) Store(p, p.out.data, p.n, 0);
  }
  if (p.flaw == kModifiesInput) p.b.data[0] ^= 1;
  p.workspace[p.flaw == kOverrunsWorkspace ? 4 : 0] = kLaunchedBefore;
}
