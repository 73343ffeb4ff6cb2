// Copies rows of any alignment to rows that are aligned to 16 bytes. A vector of the copy is cut
// out of the two aligned vectors of the source that hold it. At the ends of a row those would reach
// outside it, so the first vector and the last two are gathered from single elements.
#include "kernels_src/steps/pieces.cuh"

namespace steps {

struct alignas(kVectorBytes) Bytes {
  u32 words[4];
};

// The 16 bytes that start `skip` bytes into `low`. Selections keep the words in registers.
DEVICE_FUNCTION Bytes Cut(const Bytes& low, const Bytes& high, u32 skip) {
  u32 words[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) words[i] = i < 4 ? low.words[i % 4] : high.words[i % 4];
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = skip & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = skip & 4 ? words[i + 1] : words[i];
  Bytes cut;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    cut.words[i] = static_cast<u32>((u64{words[i + 1]} << 32 | words[i]) >> skip % 4 * 8);
  }
  return cut;
}

// Up to 16 of the `count` bytes at `from`, and then zeros.
template <typename Element>
DEVICE_FUNCTION Bytes Gather(const u8* from, u32 count) {
  Bytes bytes{};
#pragma unroll
  for (u32 at = 0; at < kVectorBytes; at += sizeof(Element)) {
    const u32 element = at < count ? *reinterpret_cast<const Element*>(from + at) : 0;
    bytes.words[at / 4] |= element << at % 4 * 8;
  }
  return bytes;
}

DEVICE_FUNCTION void Realign(const Copy& copy, u32 block) {
  const u32 whole = copy.row_bytes / kVectorBytes;
  const u32 vectors = (copy.row_bytes + kVectorBytes - 1) / kVectorBytes;
  const u32 lanes = copy.lanes;
  const Place place =
      PlaceOf<kCopiedVectors>(u64{block} * kThreads + Thread(), lanes, copy.rows, vectors);
  if (place.matrix >= static_cast<u64>(copy.matrices)) return;
  const u8* const from = copy.from.Row(place.matrix, place.row);
  Bytes* const to = reinterpret_cast<Bytes*>(copy.to.Row(place.matrix, place.row));
  const u32 skip = reinterpret_cast<u64>(from) % kVectorBytes;
  const Bytes* const around = reinterpret_cast<const Bytes*>(from - skip);
  const auto is_inner = [&](u32 vector) { return vector > 0 && vector + 1 < whole; };

  PdlWait();
  Bytes low[kCopiedVectors] = {};
  Bytes high[kCopiedVectors] = {};
#pragma unroll
  for (int i = 0; i < kCopiedVectors; ++i) {
    const u32 vector = place.vector + i * lanes;
    if (!is_inner(vector)) continue;
    low[i] = around[vector];
    high[i] = around[vector + 1];
  }

  // The row's first workers take its ends, while those loads are under way.
  const u32 end = place.vector == 0 ? 0 : vectors - place.vector;
  if (place.vector < Least<u32>(vectors, kEnds) && !is_inner(end)) {
    const i64 offset = i64{end} * kVectorBytes;
    const u32 count = Least<i64>(copy.row_bytes - offset, kVectorBytes);
    to[end] = (copy.alignment | copy.row_bytes) % 2 == 0 ? Gather<u16>(from + offset, count)
                                                         : Gather<u8>(from + offset, count);
  }
  // The next one completes the row's last sector of 32 bytes, or the cache would have to fetch it.
  if (place.vector == kEnds && vectors > 1 && vectors % 2 == 1) to[vectors] = {};

#pragma unroll
  for (int i = 0; i < kCopiedVectors; ++i) {
    const u32 vector = place.vector + i * lanes;
    if (is_inner(vector)) to[vector] = Cut(low[i], high[i], skip);
  }
}

PORTABLE_KERNEL realign(const Copies copies) {
  PdlLaunchDependents();
  if (BlockX() < copies.a.blocks) {
    Realign(copies.a, BlockX());
  } else {
    Realign(copies.b, BlockX() - copies.a.blocks);
  }
}

}  // namespace steps
