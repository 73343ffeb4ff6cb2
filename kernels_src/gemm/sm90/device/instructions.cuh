// Names for the PTX instructions that came with Hopper, and that need none of a kernel's settings.
// Addresses in shared memory are 32 bits.
#pragma once

#include "kernels_src/device/arguments.cuh"
#include "kernels_src/device/ptx.cuh"

// True in one lane of the warp, and always the same one.
DEVICE_FUNCTION bool Elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// It is exact for a dividend under 2²¹, and takes a third of an integer division's instructions.
DEVICE_FUNCTION u32 SmallQuotient(u32 dividend, u32 divisor) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(static_cast<float>(divisor)));
  return static_cast<u32>((static_cast<float>(dividend) + 0.5F) * reciprocal);
}

template <int kRegisters>
DEVICE_FUNCTION void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
DEVICE_FUNCTION void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Barriers of a CTA. Number zero is __syncthreads().

DEVICE_FUNCTION void SyncOn(int barrier, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

DEVICE_FUNCTION void ArriveOn(int barrier, int threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Clusters. Without them, each CTA is one.

DEVICE_FUNCTION u32 RankInCluster() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

DEVICE_FUNCTION u32 ClusterIndex() {
  u32 index;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}

// A thread that has exited counts as having arrived. Arriving releases no writes, which would be
// slow, but the wait acquires those that PublishBarriers has released.
DEVICE_FUNCTION void ArriveAtCluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

DEVICE_FUNCTION void AwaitCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

DEVICE_FUNCTION void MeetCluster() {
  ArriveAtCluster();
  AwaitCluster();
}

// The same address in the shared memory of the cluster's CTA `rank`.
DEVICE_FUNCTION u32 MapToCta(u32 address, int rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

// Stores into another CTA's shared memory, and counts the bytes on that CTA's barrier.
DEVICE_FUNCTION void SendToCluster(u32 address, const float (&values)[4], u32 barrier) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(address),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(barrier)
      : "memory");
}

// Barriers in shared memory, which count arrivals and bytes.

DEVICE_FUNCTION void MbarrierInit(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

DEVICE_FUNCTION void PublishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

DEVICE_FUNCTION void MbarrierArrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE_FUNCTION void MbarrierArriveIf(u32 wanted, u32 barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p mbarrier.arrive.shared::cta.b64 _, [%1]; }" ::"r"(
          wanted),
      "r"(barrier)
      : "memory");
}

DEVICE_FUNCTION void MbarrierArriveInClusterIf(u32 wanted, u32 barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%1]; }" ::
          "r"(wanted),
      "r"(barrier)
      : "memory");
}

DEVICE_FUNCTION void MbarrierArriveExpectTx(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Waits until the barrier's phase of this parity is over.
DEVICE_FUNCTION void MbarrierWait(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred over;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
      "@!over bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// It is MbarrierWait without the wait.
DEVICE_FUNCTION bool MbarrierTest(u32 barrier, u32 parity) {
  u32 over;
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;"
      " selp.u32 %0, 1, 0, p; }"
      : "=r"(over)
      : "r"(barrier), "r"(parity)
      : "memory");
  return over != 0;
}

// The tensor memory accelerator.

struct Coordinates {
  int column;
  int row;
  int batch;
};

// What L2 does with the lines that a load brings in.
enum class Eviction : u64 { kNormal = 0x1000000000000000, kFirst = 0x12F0000000000000 };

DEVICE_FUNCTION void PrefetchMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

DEVICE_FUNCTION void PrefetchBox(const TensorMap& map, Coordinates at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(at.column), "r"(at.row), "r"(at.batch)
               : "memory");
}

DEVICE_FUNCTION void LoadBox(u32 target, const TensorMap& map, Coordinates at, u32 barrier,
                             Eviction eviction) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
      "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(barrier),
      "l"(static_cast<u64>(eviction))
      : "memory");
}

// The same, into each of the cluster's CTAs that has a bit in `ranks`.
DEVICE_FUNCTION void MulticastBox(u32 target, const TensorMap& map, Coordinates at, u32 barrier,
                                  Eviction eviction, u32 ranks) {
  asm volatile(
      "{ .reg .b16 ranks; cvt.u16.u32 ranks, %6;\n"
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], ranks, %7; }" ::"r"(
          target),
      "l"(&map), "r"(at.column), "r"(at.row), "r"(at.batch), "r"(barrier), "r"(ranks),
      "l"(static_cast<u64>(eviction))
      : "memory");
}

// Loads a run of bytes. Their number and both addresses are multiples of 16.
DEVICE_FUNCTION void LoadBytes(u32 target, const u8* source, int bytes, u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(target),
      "l"(__cvta_generic_to_global(source)), "r"(bytes), "r"(barrier)
      : "memory");
}

DEVICE_FUNCTION void StoreBox(const TensorMap& map, Coordinates at, u32 source) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
      "r"(at.column), "r"(at.row), "r"(at.batch), "r"(source)
      : "memory");
}

DEVICE_FUNCTION void CommitStores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's last kPending commits have read their shared memory.
template <int kPending>
DEVICE_FUNCTION void AwaitStoreReads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

// Orders ordinary writes to shared memory before TMA or wgmma reads them.
DEVICE_FUNCTION void FenceSharedWrites() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The tensor cores.

DEVICE_FUNCTION void BeginMmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE_FUNCTION void CommitMmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
DEVICE_FUNCTION void AwaitMmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Stops the compiler from moving a use of the register across a wait.
DEVICE_FUNCTION void FenceOperand(u32& word) { asm volatile("" : "+r"(word)::"memory"); }

// Copies without TMA.

// This thread's arrival takes place once its copies have landed.
DEVICE_FUNCTION void ArriveAfterCopies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// The compiler would keep a plain load's result in 16 bits, and widen it for each use.
DEVICE_FUNCTION u32 LoadByte(const u8* address) {
  u32 value;
  asm volatile("ld.global.u8 %0, [%1];"
               : "=r"(value)
               : "l"(__cvta_generic_to_global(address))
               : "memory");
  return value;
}

// A function that is not inlined cannot tell that a pointer is to global memory.
template <int kBytes>
DEVICE_FUNCTION void StoreGlobalElement(u8* address, u32 bits) {
  if constexpr (kBytes == 2) {
    asm volatile("st.global.u16 [%0], %1;" ::"l"(address), "r"(bits) : "memory");
  } else {
    asm volatile("st.global.u32 [%0], %1;" ::"l"(address), "r"(bits) : "memory");
  }
}

DEVICE_FUNCTION void StoreGlobalIf(u32 wanted, u8* address, u32 first, u32 second) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3}; }" ::"r"(wanted),
      "l"(address), "r"(first), "r"(second)
      : "memory");
}

DEVICE_FUNCTION void StoreGlobalIf(u32 wanted, u8* address, const u32 (&words)[4]) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          wanted),
      "l"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
      : "memory");
}

// Ordinary accesses to shared memory.

DEVICE_FUNCTION void StoreShared(u32 address, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(first), "f"(second)
               : "memory");
}

DEVICE_FUNCTION void AddShared(float (&totals)[4], u32 address) {
  u32 words[4];
  LoadShared(address, words);
#pragma unroll
  for (int i = 0; i < 4; ++i) totals[i] += FloatOfBits(words[i]);
}

// Matrices of 8×8 16-bit elements, of which lane l holds row l / 4, columns 2 · (l % 4) and the
// next.

// Lane l gives the address of row l % 8 of matrix l / 8. With kTransposed those are its columns.
template <bool kTransposed = false>
DEVICE_FUNCTION void StoreMatrices(u32 row_address, const u32 (&matrices)[4]) {
  if constexpr (kTransposed) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
        "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
        : "memory");
  } else {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
        "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
        : "memory");
  }
}

// Returns where TMA's swizzle puts byte `offset` of a tile with rows of kRowBytes.
template <int kRowBytes>
DEVICE_FUNCTION u32 Swizzled(u32 offset) {
  return offset ^ (offset >> 3 & (kRowBytes - 16));
}
