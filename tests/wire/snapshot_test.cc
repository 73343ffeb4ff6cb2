#include "wire/snapshot.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "tests/support/matchers.h"
#include "tests/support/programs.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

auto IsRefused(const char* why) { return IsError(StatusCode::kInvalidArgument, why); }

v1::Snapshot Sample() { return SnapshotOf({RecordOf("shape=16x64x64"), RecordOf("shape=1x8x8")}); }
std::string SampleBytes() { return EncodeSnapshot(Sample()).value(); }

TEST(Snapshot, ReadsBackWhatWasWritten) {
  const TemporaryDirectory directory = Scratch();
  for (const v1::Snapshot& snapshot : {Sample(), v1::Snapshot()}) {
    ASSERT_OK(WriteSnapshot(directory.path() / "file", snapshot));
    EXPECT_EQ(ReadSnapshot(directory.path() / "file").value().DebugString(),
              snapshot.DebugString());
  }
  EXPECT_THAT(ReadSnapshot(directory.path() / "absent").status(), IsRefused("absent"));
}

TEST(Snapshot, HasTheDocumentedLayout) {
  const std::string body = Sample().SerializeAsString();
  ASSERT_LT(body.size(), 0x10000U);
  const std::string header =
      absl::HexStringToBytes(fmt::format("8947454d4d54554e450d0a0a01000000{:02x}{:02x}000000000000",
                                         body.size() % 256, body.size() / 256));
  EXPECT_EQ(SampleBytes(), header + body + Sha256(header + body));
}

TEST(Snapshot, RefusesEveryTruncation) {
  const std::string bytes = SampleBytes();
  EXPECT_THAT(DecodeSnapshot("").status(), IsRefused("empty"));
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_THAT(DecodeSnapshot(bytes.substr(0, size)).status(), IsRefused("truncated")) << size;
  }
}

TEST(Snapshot, RefusesEveryFlippedBit) {
  const std::string bytes = SampleBytes();
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    ASSERT_THAT(DecodeSnapshot(damaged).status(), IsRefused("snapshot")) << bit;
  }
}

TEST(Snapshot, SaysWhatIsWrongWithAFile) {
  std::string newer = SampleBytes();
  newer[12] = 2;
  EXPECT_THAT(DecodeSnapshot(newer).status(), IsRefused("upgrade gemmtune"));
  EXPECT_THAT(DecodeSnapshot("op,shape\n").status(), IsRefused("not a gemmtune snapshot"));
  EXPECT_THAT(DecodeSnapshot(SampleBytes() + "\n").status(), IsRefused("longer"));
  EXPECT_THAT(DecodeSnapshot(absl::StrReplaceAll(SampleBytes(), {{"\r\n", "\n"}})).status(),
              IsRefused("text mode"));
}

TEST(Snapshot, RefusesContentsThatDoNotHoldTogether) {
  const auto check_after = [](void (*change)(v1::Snapshot&, v1::Winner&)) {
    v1::Snapshot snapshot = Sample();
    change(snapshot, *snapshot.mutable_winners(1));
    return CheckSnapshot(snapshot);
  };
  EXPECT_THAT(check_after([](auto& all, auto&) { all.clear_binaries(); }), IsRefused("missing"));
  EXPECT_THAT(check_after([](auto& all, auto&) { all.mutable_binaries(0)->set_code("x"); }),
              IsRefused("hash"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.clear_problem(); }), IsRefused("winner 2"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.clear_device(); }), IsRefused("no device"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.clear_plan(); }), IsRefused("no plan"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.set_time_us(NAN); }), IsRefused("time"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.mutable_plan()->clear_binaries(); }),
              IsRefused("launches binary 0"));
  EXPECT_THAT(check_after([](auto&, auto& one) { one.mutable_plan()->add_alternates(); }),
              IsRefused("an alternate plan"));
}

}  // namespace
}  // namespace gemmtune
