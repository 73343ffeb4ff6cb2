// The kernels' own arithmetic for LDS and for the order of tiles, run on the host.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "kernels_src/device/tile_order.cuh"
#include "kernels_src/gemm/amd/device/chiplets.cuh"
#include "kernels_src/gemm/amd/device/layout.cuh"

namespace gemmtune {
namespace {

// An LDS instruction serves a wave in phases. Within one, a bank gives one word in a cycle.
struct Instruction {
  unsigned bytes;
  unsigned banks;
  std::function<unsigned(unsigned lane)> phase;
};

// Lanes come in fours. These are the phases of the first eight fours; the next eight have their
// own.
std::function<unsigned(unsigned)> Phases(std::vector<unsigned> of_fours) {
  return [of_fours = std::move(of_fours)](unsigned lane) {
    return lane / 32 * 8 + of_fours[lane / 4 % 8];
  };
}

// As published for MI300X by AMD's Composable Kernel, and for MI355X by HipKittens.
const Instruction kWrite128 = {16, 32, Phases({0, 0, 1, 1, 2, 2, 3, 3})};
const Instruction kWrite64 = {8, 32, Phases({0, 0, 0, 0, 1, 1, 1, 1})};
const Instruction kRead128 = {16, 32, Phases({0, 1, 2, 3, 1, 0, 3, 2})};
const Instruction kRead128OfGfx950 = {16, 64, Phases({0, 1, 1, 0, 1, 0, 0, 1})};
const Instruction kRead64OfGfx950 = {8, 64, Phases({0, 0, 0, 0, 0, 0, 0, 0})};
// Radeon is checked with these as well as with Instinct's.
const Instruction kRead128InOrder = kWrite128;

// The most words that one bank must give in one phase. One is no conflict.
size_t Ways(const Instruction& instruction, unsigned lanes,
            const std::function<unsigned(unsigned lane)>& offset) {
  std::map<std::pair<unsigned, unsigned>, std::set<unsigned>> words;
  size_t most = 0;
  for (unsigned lane = 0; lane < lanes; ++lane) {
    for (unsigned i = 0; i < instruction.bytes / 4; ++i) {
      const unsigned word = offset(lane) / 4 + i;
      std::set<unsigned>& of_bank = words[{instruction.phase(lane), word % instruction.banks}];
      of_bank.insert(word);
      most = std::max(most, of_bank.size());
    }
  }
  return most;
}

constexpr unsigned kRows = 64;
const std::vector<ChunkLayout> kLayouts = {{kRows, 4},  {kRows, 8},       {kRows, 16},
                                           {kRows, 32}, {kRows, 8, true}, {kRows, 16, true}};

TEST(AmdLds, ConflictsAreCountedWhereThereIsNoSwizzle) {
  const auto plain = [](unsigned lane) {
    const Place place = PlaceOfLane(lane, 4);
    return place.row * 128 + place.column * kChunkBytes;
  };
  EXPECT_EQ(Ways(kRead128, 64, plain), 4);
  EXPECT_EQ(Ways(kRead128OfGfx950, 64, plain), 4);
  EXPECT_EQ(Ways(kRead128InOrder, 32, plain), 8);
}

TEST(AmdLds, EveryChunkHasAPlaceOfItsOwn) {
  for (const ChunkLayout& layout : kLayouts) {
    std::set<unsigned> offsets;
    for (unsigned row = 0; row < kRows; ++row) {
      for (unsigned chunk = 0; chunk < layout.chunks; ++chunk) {
        offsets.insert(layout.Offset(row, chunk));
        for (unsigned down = 0; down <= row; ++down) {
          ASSERT_EQ(layout.OffsetBelow(row - down, down, chunk), layout.Offset(row, chunk));
        }
      }
    }
    EXPECT_EQ(offsets.size() * kChunkBytes, layout.Bytes());
    EXPECT_EQ(*offsets.rbegin() + kChunkBytes, layout.Bytes());
  }
}

TEST(AmdLds, FragmentsAreReadWithNoConflict) {
  struct Unit {
    const Instruction& read;
    unsigned lanes;
    unsigned groups;
  };
  for (const Unit& unit :
       {Unit{kRead128, 64, 4}, Unit{kRead128OfGfx950, 64, 4}, Unit{kRead128, 32, 1},
        Unit{kRead128InOrder, 32, 1}, Unit{kRead128, 32, 2}, Unit{kRead128InOrder, 32, 2}}) {
    for (const ChunkLayout& layout : kLayouts) {
      for (unsigned row = 0; row < kRows; row += kMmaRows) {
        for (unsigned chunk = 0; chunk < layout.chunks; chunk += unit.groups) {
          const auto offset = [&](unsigned lane) {
            const Place place = PlaceOfLane(lane, unit.groups);
            return layout.Offset(row + place.row, chunk + place.column);
          };
          ASSERT_EQ(Ways(unit.read, unit.lanes, offset), 1)
              << layout.chunks << " chunks, " << unit.groups << " groups, row " << row;
        }
      }
    }
  }
}

// The writes below are of all of a slice's pieces, as though it had a lane for each.
TEST(AmdLds, RowsAreWrittenWithNoConflict) {
  for (const unsigned chunks : {4, 8, 16, 32}) {
    const auto offset = [&](unsigned piece) {
      const Place place = PlaceAlongRows(piece, chunks);
      return ChunkLayout{kRows, chunks}.Offset(place.row, place.column);
    };
    EXPECT_EQ(Ways(kWrite128, kRows * chunks, offset), 1) << chunks;
  }
}

TEST(AmdLds, TransposedPiecesAreWrittenWithNoConflict) {
  for (const unsigned chunks : {8, 16}) {
    for (const Instruction& write : {kWrite64, kWrite128}) {  // They write 16-bit types, and f32.
      const unsigned height = kChunkBytes * 4 / write.bytes;
      const unsigned columns = chunks * kChunkBytes / write.bytes;
      for (unsigned row = 0; row < height; ++row) {
        const auto offset = [&](unsigned piece) {
          const Place place = PlaceAcrossRows(piece, columns);
          const unsigned byte = place.column * write.bytes;
          return ChunkLayout{kRows, chunks, true}.Offset(place.row * height + row,
                                                         byte / kChunkBytes) +
                 byte % kChunkBytes;
        };
        EXPECT_EQ(Ways(write, kRows / height * columns, offset), 1) << chunks << ", " << row;
      }
    }
  }
}

TEST(AmdLds, ExpandedBlocksAreWrittenWithNoConflict) {
  for (const unsigned blocks : {2, 4}) {
    for (unsigned chunk = 0; chunk < 4; ++chunk) {
      const auto offset = [&](unsigned piece) {
        const Place place = PlaceAlongRows(piece, blocks);
        return ChunkLayout{kRows, blocks * 4}.Offset(place.row, place.column * 4 + chunk);
      };
      EXPECT_EQ(Ways(kWrite128, kRows * blocks, offset), 1) << blocks << ", " << chunk;
    }
  }
}

TEST(AmdLds, RemaindersOfFp6AreWrittenAndReadWithNoConflict) {
  for (const unsigned blocks : {4, 8}) {
    const RemainderLayout layout{kRows, blocks};
    const auto written = [&](unsigned piece) {
      const Place place = PlaceAlongRows(piece, blocks);
      return layout.Offset(place.row, place.column);
    };
    EXPECT_EQ(Ways(kWrite64, kRows * blocks, written), 1);
    for (unsigned block = 0; block < blocks; block += 4) {
      const auto read = [&](unsigned lane) {
        const Place place = PlaceOfLane(lane, 4);
        return layout.OffsetBelow(place.row, kMmaRows, block + place.column);
      };
      EXPECT_EQ(Ways(kRead64OfGfx950, 64, read), 1);
    }
  }
}

unsigned From1To(unsigned most) { return *rc::gen::resize(100, rc::gen::inRange(1U, most + 1)); }

RC_GTEST_PROP(AmdTileOrder, BandsReachEveryTileOnce, ()) {
  const unsigned down = From1To(20);
  const unsigned across = From1To(20);
  const unsigned band = From1To(30);
  std::set<unsigned> tiles;
  for (unsigned index = 0; index < down * across; ++index) {
    const TilePlace place = PlaceInBands(index, down, across, band);
    RC_ASSERT(place.row < down && place.column < across);
    tiles.insert(place.row * across + place.column);
  }
  RC_ASSERT(tiles.size() == size_t{down} * across);
}

RC_GTEST_PROP(AmdTileOrder, ChipletsTakeEveryUnitOnceAndInRisingOrder, ()) {
  const unsigned units = From1To(300);
  const unsigned chiplets = From1To(8);
  const unsigned run = *rc::gen::element(1U, 4U, 1U << 24);
  std::set<unsigned> taken;
  for (unsigned turn = 0; turn < units; ++turn) {
    const unsigned unit = UnitOfTurn(turn, units, chiplets, run);
    RC_ASSERT(unit < units && taken.insert(unit).second);
    RC_ASSERT(turn < chiplets || UnitOfTurn(turn - chiplets, units, chiplets, run) < unit);
  }
}

TEST(AmdTileOrder, GivesAChipletNeighbours) {
  for (unsigned i = 0; i < 100; ++i) EXPECT_EQ(UnitOfTurn(3 + 8 * i, 800, 8, 1 << 24), 300 + i);
}

}  // namespace
}  // namespace gemmtune
