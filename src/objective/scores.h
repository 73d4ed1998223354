#pragma once

#include <cstdint>
#include <optional>

#include "objective/kernels.h"
#include "runtime/buffer.h"
#include "sapwood/scores.h"

namespace sapwood {

class DeviceScores : public Scores {
 public:
  /// On the scoped device.
  DeviceScores(std::int64_t rows, int outputs);

  void Start(Span<float const> margins, Memory memory, int threads) override;
  Margins Change() override;
  void Read(Margins to, int threads) const override;
  void Label(Span<float const> labels, Span<float const> weights, Memory memory,
             int threads) override;
  [[nodiscard]] bool Suit(Loss loss) override;
  [[nodiscard]] std::optional<double> Measure(Loss loss, Metric metric) override;

  [[nodiscard]] ScoresView const& View() const { return view_; }
  /// Differs after any change to margins or labels.
  [[nodiscard]] std::uint64_t Stamp() const { return stamp_; }

 private:
  std::optional<double> Auc(Loss loss);

  int device_;
  Buffer<float> margins_;
  Buffer<float> labels_;
  Buffer<float> weights_;
  ScoresView view_;
  std::uint64_t stamp_{0};
  std::optional<Loss::Kind> suited_;
  MetricSums sums_;
};

}  // namespace sapwood
