#include "objective/scores.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/context.h"
#include "runtime/transfer.h"

namespace sapwood {

DeviceScores::DeviceScores(std::int64_t rows, int outputs)
    : device_{runtime::ScopedDevice()},
      margins_(rows * outputs),
      view_{margins_.data(), nullptr, nullptr, rows, outputs} {}

void DeviceScores::Start(Span<float const> margins, Memory memory, int threads) {
  runtime::DeviceScope const scope{device_};
  ++stamp_;
  if (margins.size() != margins_.size()) {
    Buffer<float> const first{std::vector<float>{margins.begin(), margins.end()}};
    RepeatMargins(view_, first.data());
  } else if (memory == Memory::kHost) {
    runtime::Upload(margins_.data(), margins.data(), margins_.bytes(), threads);
  } else {
    runtime::Copy(margins_.data(), margins.data(), margins_.bytes());
  }
  runtime::Wait();
}

Margins DeviceScores::Change() {
  ++stamp_;
  return {margins_.data(), Memory::kDevice};
}

void DeviceScores::Read(Margins to, int threads) const {
  runtime::DeviceScope const scope{device_};
  if (to.memory == Memory::kHost) {
    runtime::Download(to.data, margins_.data(), margins_.bytes(), threads);
    return;
  }
  runtime::Copy(to.data, margins_.data(), margins_.bytes());
  runtime::Wait();
}

void DeviceScores::Label(Span<float const> labels, Span<float const> weights, Memory memory,
                         int threads) {
  runtime::DeviceScope const scope{device_};
  ++stamp_;
  suited_.reset();
  auto const take = [&](Span<float const> values, Buffer<float>* to) -> float const* {
    to->Reserve(values.size());
    if (memory == Memory::kHost) {
      runtime::Upload(to->data(), values.data(), sizeof(float) * values.size(), threads);
    } else {
      runtime::Copy(to->data(), values.data(), sizeof(float) * values.size());
    }
    return values.empty() ? nullptr : to->data();
  };
  view_.labels = take(labels, &labels_);
  view_.weights = take(weights, &weights_);
  runtime::Wait();
}

bool DeviceScores::Suit(Loss loss) {
  if (suited_ == loss.kind) return true;
  runtime::DeviceScope const scope{device_};
  Buffer<std::uint32_t> const found(1);
  found.Zero();
  FindBadLabels(view_, loss, found.data());
  if (found.ToHost()[0] == 0) suited_ = loss.kind;
  return suited_ == loss.kind;
}

/// Classes are averaged by their weight, and the outputs of a multi-label model evenly.
std::optional<double> DeviceScores::Auc(Loss loss) {
  double sum = 0;
  double weights = 0;
  for (int output = 0; output < view_.outputs; ++output) {
    MetricSums::Curve const curve = sums_.Roc(view_, loss, output);
    if (!(curve.positives > 0 && curve.negatives > 0)) return {};
    double const weight = loss.IsSoftmax() ? curve.positives : 1;
    sum += weight * curve.area / (curve.positives * curve.negatives);
    weights += weight;
  }
  return std::min(1.0, sum / weights);
}

std::optional<double> DeviceScores::Measure(Loss loss, Metric metric) {
  runtime::DeviceScope const scope{device_};
  if (!Suit(loss)) return {};
  if (metric.kind == Metric::kAuc) {
    bool const classifies = loss.kind == Loss::kLogistic || loss.kind == Loss::kLogisticRaw ||
                            (loss.IsSoftmax() && view_.outputs > 1);
    return classifies ? Auc(loss) : std::nullopt;
  }
  bool const by_class = metric.kind == Metric::kClassError || metric.kind == Metric::kClassLogLoss;
  if (by_class != loss.IsSoftmax()) return {};
  Pair const sums = sums_.Terms(view_, loss, metric);
  if (!(sums.second > 0) || std::isnan(sums.first)) return {};
  double const mean = sums.first / sums.second;
  if (metric.kind == Metric::kRmse) return std::sqrt(mean);
  return metric.kind == Metric::kGammaDeviance ? 2 * mean : mean;
}

}  // namespace sapwood
