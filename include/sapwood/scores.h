// Objectives and metrics that run on the device.
#pragma once

#include <cstdint>
#include <optional>

#include "sapwood/model.h"
#include "sapwood/span.h"

namespace sapwood {

/// Below, m is the margin, p the prediction, y the label, and h what serves as the Hessian.
struct Loss {
  enum Kind : std::uint8_t {
    kSquared,
    kLogistic,
    kLogisticRaw,     ///< The same gradients, but its predictions are margins.
    kGamma,           ///< h = y / p
    kGammaBlended,    ///< h = (2 y / p + 1) / 3
    kPoisson,         ///< h = exp(m + parameter)
    kPoissonBlended,  ///< h = (2 p + y) / 3
    /// With the power r, a = y p^(1 - r) and b = p^(2 - r): h = (r - 1) a + (2 - r) b
    kTweedie,
    kTweedieBlended,        ///< h = (r a + (3 - r) b) / 3
    kSoftmaxTwiceVariance,  ///< h = 2 p (1 - p)
    kSoftmaxAbsResidual,    ///< h = |p - y|
  };
  Kind kind{kSquared};
  /// Tweedie's variance power, or the shift in `kPoisson`. For the squared and logistic losses and
  /// `kGamma`, a factor for the weights of rows whose label is 1.
  float parameter{1};

  [[nodiscard]] constexpr bool IsSoftmax() const {
    return kind == kSoftmaxTwiceVariance || kind == kSoftmaxAbsResidual;
  }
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
    kPoissonInDoubles,  ///< In floats, the parts of a large count's term cancel.
    kGamma,
    kGammaDeviance,
    kTweedie,
    kTweedieOrPoisson,  ///< At a power of 1, where Tweedie's has no value, p - y log p.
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
  /// Nothing if the metric does not go with the loss, or is undefined for these labels and margins.
  [[nodiscard]] virtual std::optional<double> Measure(Loss loss, Metric metric) = 0;
};

}  // namespace sapwood
