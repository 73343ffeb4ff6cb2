// The arithmetic in a manifest: "ceil(n / BLOCK_N)", "m % BLOCK_M == 0".
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

namespace gemmtune {

// Numbers are real, so 3 / 2 is 1.5, and a comparison is 1 or 0. For one thread at a time.
class Expression {
 public:
  // `names` are the variables that it may use. INVALID_ARGUMENT says what is wrong with the text.
  static StatusOr<Expression> Parse(const std::string& text, std::vector<std::string> names);

  // Whether expressions have a function of this name.
  static bool IsFunction(const std::string& name);

  // The words of a text that would have to be variables.
  static std::vector<std::string> VariablesIn(const std::string& text);

  Expression(Expression&&) noexcept;
  Expression& operator=(Expression&&) noexcept;
  ~Expression();

  const std::string& text() const;

  // `values` has one for each name. A division by zero gives an infinity or NaN.
  double Evaluate(std::span<const double> values);

  // The variables that it uses: "m=100, BLOCK_M=64".
  std::string Show(std::span<const double> values) const;

 private:
  struct State;
  explicit Expression(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace gemmtune
