// Stands in for kernels_src/device/ptx.cuh, and for the words of CUDA that HIP's prelude lacks, in
// a kernel for NVIDIA that is built for the host.

#define __grid_constant__

struct alignas(8) uint2 {
  u32 x, y;
};
struct alignas(16) uint4 {
  u32 x, y, z, w;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

#define __shfl_sync(mask, ...) __shfl(__VA_ARGS__)
#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
#define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)
#define __ballot_sync(mask, vote) __builtin_amdgcn_ballot_w32(vote)
#define __syncwarp() __builtin_amdgcn_wave_barrier()
#define __umulhi(left, right) static_cast<u32>(u64{left} * (right) >> 32)
#define __popc __builtin_popcount
#define __byte_perm(low, high, selectors) BytePermute(low, high, selectors)

DEVICE_FUNCTION u32 BytePermute(u32 low, u32 high, u32 selectors) {
  u32 spread = 0;
  for (int i = 0; i < 4; ++i) spread |= (selectors >> 4 * i & 7) << 8 * i;
  return __builtin_amdgcn_perm(high, low, spread);
}

constexpr int kWarpThreads = 32;
constexpr u32 kAllLanes = 0xFFFFFFFF;

DEVICE_FUNCTION int Lane() { return threadIdx.x % kWarpThreads; }
DEVICE_FUNCTION int Warp() { return threadIdx.x / kWarpThreads; }

DEVICE_FUNCTION u32 Kept(u32 value) { return value; }

DEVICE_FUNCTION u32 HalfTwice(u32 pair, int half) { return (pair >> 16 * half & 0xFFFF) * 0x10001; }

DEVICE_FUNCTION u32 SelectBits(u32 mask, u32 ones, u32 zeros) {
  return (ones & mask) | (zeros & ~mask);
}

// Launches run one at a time.
DEVICE_FUNCTION void PdlWait() {}
DEVICE_FUNCTION void PdlLaunchDependents() {}

// It reads, so that an address outside the operands is caught.
DEVICE_FUNCTION void PrefetchSector(const void* address) {
  *static_cast<const volatile u8*>(address);
}

DEVICE_FUNCTION void LoadGlobal(const u8* address, u32 (&words)[4]) {
  wave::wave_require_alignment(address, sizeof(words));
  __builtin_memcpy(words, address, sizeof(words));
}

DEVICE_FUNCTION void LoadGlobalOnce(const u8* address, u32 (&words)[4]) {
  LoadGlobal(address, words);
}

DEVICE_FUNCTION u32 SharedBase() { return 0; }

// The hardware faults at an address that is not aligned to the size of its access.
DEVICE_FUNCTION u8* InShared(u32 address, int bytes) {
  extern __shared__ u8 shared[];
  wave::wave_require_alignment(shared + address, bytes);
  return shared + address;
}

template <int kBytes>
DEVICE_FUNCTION void CopyAsync(u32 target, const void* source, int valid) {
  u8 bytes[kBytes] = {};
  wave::wave_require_alignment(source, kBytes);
  __builtin_memcpy(bytes, source, valid);
  u8* const place = InShared(target, kBytes);
  __builtin_memset(place, 0xFF, kBytes);  // Until the copy is awaited.
  wave::wave_copy_later(place, bytes, kBytes);
}

DEVICE_FUNCTION void CopyAsyncOnce(u32 target, const void* source) {
  CopyAsync<16>(target, source, 16);
}

DEVICE_FUNCTION void CommitCopies() { wave::wave_commit_copies(); }

template <int kPending>
DEVICE_FUNCTION void AwaitCopyGroups() {
  wave::wave_await_copies(kPending);
}

DEVICE_FUNCTION void AwaitCopies() {
  CommitCopies();
  AwaitCopyGroups<0>();
}

template <typename Value>
DEVICE_FUNCTION void StoreShared(u32 address, const Value& value) {
  __builtin_memcpy(InShared(address, sizeof(value)), &value, sizeof(value));
}

DEVICE_FUNCTION void LoadShared(u32 address, u32 (&words)[4]) {
  __builtin_memcpy(words, InShared(address, sizeof(words)), sizeof(words));
}

template <int kBytes = 4>
DEVICE_FUNCTION u32 LoadShared(u32 address) {
  const u8* const place = InShared(address, kBytes);
  if (kBytes == 1) return *place;
  if (kBytes == 2) return *reinterpret_cast<const u16*>(place);
  return *reinterpret_cast<const u32*>(place);
}

template <bool kTransposed = false, int kCount>
DEVICE_FUNCTION void LoadMatrices(u32 row_address, u32 (&matrices)[kCount]) {
  u32 row[4] = {};
  if (Lane() < 8 * kCount) LoadShared(row_address, row);
  wave::wave_deal_matrices(row, matrices, kCount, kTransposed);
}

template <int kType>
DEVICE_FUNCTION void MultiplyAdd(float (&sums)[4], const u32 (&rows)[4], const u32 (&columns)[2]) {
  constexpr auto kFormat = kType == kBf16  ? wave::MmaFormat::kBf16
                           : kType == kF16 ? wave::MmaFormat::kF16
                                           : wave::MmaFormat::kE4m3;
  wave::wave_mma_sync(kFormat, rows, columns, sums);
}

// A float holds the product of two 16-bit numbers exactly.
template <int kType>
DEVICE_FUNCTION u32 FusedPair(u32 a, u32 b, u32 c) {
  const auto half = [](u32 pair, int shift) { return Number<kType>::ToFloat(pair >> shift); };
  return RoundedPair<kType>(half(a, 0) * half(b, 0) + half(c, 0),
                            half(a, 16) * half(b, 16) + half(c, 16));
}

template <int kCount>
DEVICE_FUNCTION void MultiplyPairs(u32 (&pairs)[kCount], u32 factors) {
  const auto half = [](u32 pair, int shift) { return Number<kBf16>::ToFloat(pair >> shift); };
  for (u32& pair : pairs) {
    pair = RoundedPair<kBf16>(half(pair, 0) * half(factors, 0), half(pair, 16) * half(factors, 16));
  }
}
