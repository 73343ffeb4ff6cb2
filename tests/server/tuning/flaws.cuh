// Both flawed.cu and the tests include this file.

// The values of the parameter "flaw".
enum Flaw {
  kFlawless,
  kWritesThroughNull,
  kHangs,
  kCrashesLater,
  kDropsTailOfK,
  kDropsLastKTile,
  kDropsBias,
  kSkipsLastElement,
  kReadsPastK,
  kWritesPastResult,
  kWritesIntoPadding,
  kModifiesInput,
  kOverrunsWorkspace,
  kTrustsWorkspace,
  kBuildsUp,
  kVariesItsBits,
  kNeedsFourRows,
  kStopsAtTwentyRows,
  kIgnoresPitch,
  kNeedsFullAlignment,
  kTouchesUnusedRows,
  kLeavesUnusedRows,
  kCutsCountsTo32Bits,
};
