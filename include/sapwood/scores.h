// Objectives and metrics that run on the device.
#pragma once

#include <cstdint>
#include <optional>

#include "sapwood/model.h"
#include "sapwood/span.h"

namespace sapwood {

struct Loss {
  enum Kind : std::uint8_t {
    kSquared,
    kLogistic,
    kLogisticRaw,  ///< The same gradients, but its predictions are margins.
    kGamma,
    kPoisson,
    kTweedie,
    kSoftmax,
  };
  Kind kind{kSquared};
  /// Poisson's `max_delta_step`, Tweedie's variance power, or else `scale_pos_weight`.
  float parameter{1};

  bool operator==(Loss const& that) const {
    return kind == that.kind && parameter == that.parameter;
  }
};

struct Metric {
  enum Kind : std::uint8_t {
    kRmse,
    kMae,
    kLogLoss,
    kError,
    kPoisson,
    kGamma,
    kGammaDeviance,
    kTweedie,
    kClassError,
    kClassLogLoss,
    kAuc,
  };
  Kind kind{kRmse};
  float parameter{0};  ///< Tweedie's variance power.
};

/// One matrix's margins under one model, and its labels, on the device. Each call has finished, for
/// every thread, on return.
class Scores {
 public:
  virtual ~Scores() = default;

  /// From one value per output, or per row and output. Only the latter may be in device memory.
  virtual void Start(Span<float const> margins, Memory memory, int threads) = 0;
  /// For adding trees.
  virtual Margins Change() = 0;
  virtual void Read(Margins to, int threads) const = 0;

  /// One label per row for softmax, and otherwise one per output. `weights` may be empty.
  virtual void Label(Span<float const> labels, Span<float const> weights, Memory memory,
                     int threads) = 0;
  /// Whether every label is one that the loss allows.
  [[nodiscard]] virtual bool Suit(Loss loss) = 0;
  /// Nothing if the metric does not go with the loss, or is undefined for these labels.
  [[nodiscard]] virtual std::optional<double> Measure(Loss loss, Metric metric) = 0;
};

}  // namespace sapwood
