// A server's pattern: warm up, freeze, then launch with whatever row count arrives.
// Usage: example_cpp [STORE]
#include <cstdio>
#include <cstdlib>
#include <gemmtune/gemmtune.hpp>
#include <memory>
#include <vector>

constexpr int kMostTokens = 8;
constexpr int kN = 128;
constexpr int kK = 256;

int main(int argc, char** argv) try {
  gemmtune::Options options;
  options.db = argc > 1 ? argv[1] : nullptr;
  const gemmtune::Launcher launcher(options);

  gemmtune::Problem layer;
  layer.backend = GEMMTUNE_CPU;
  layer.dtype = GEMMTUNE_F32;
  layer.m = kMostTokens;
  layer.n = kN;
  layer.k = kK;
  launcher.Warmup(layer);  // One winner serves 1 to 8 rows.
  launcher.Freeze();

  const std::vector<float> x(kMostTokens * kK, 1);
  const std::vector<float> w(kN * kK, 0.5);
  std::vector<float> out(kMostTokens * kN);
  gemmtune::Operands operands;
  operands.a = x.data();
  operands.b = w.data();
  operands.out = out.data();
  operands.workspace_bytes = launcher.WorkspaceSize(layer, operands).value();
  const std::unique_ptr<void, void (*)(void*)> workspace(
      std::aligned_alloc(256, (operands.workspace_bytes / 256 + 1) * 256), std::free);
  operands.workspace = workspace.get();

  for (layer.m = 1; layer.m <= kMostTokens; ++layer.m) {
    if (!launcher.Launch(layer, operands)) return 1;  // An engine would run its own kernel here.
  }
  std::printf("%d tuned launches; the last element is %g\n",
              static_cast<int>(launcher.GetStats().jit), out.back());
} catch (const gemmtune::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
