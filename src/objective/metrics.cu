#include "objective/kernels.h"
#include "objective/links.cuh"
#include "primitives/ordered_bits.h"
#include "primitives/reduce.cuh"
#include "primitives/search.h"

namespace sapwood {
namespace {

/// Threads stride over `count` items and add `term(i)`. A block writes one total.
template <typename Term>
struct AddTerms {
  static constexpr int kThreads = 512;
  Term term;
  std::int64_t count;
  Pair* out;

  SAPWOOD_DEVICE void operator()() const {
    Pair sum{};
    for (std::int64_t i = GridThread(); i < count; i += GridSize()) sum = sum + term(i);
    sum = BlockReduce(sum, Plus{}, SharedMemory<WaveTotals<Pair>>());
    if (ThreadIndex() == 0) out[BlockIndex()] = sum;
  }
};

/// Returns how many sums it leaves in `partial`.
template <typename Term>
std::int64_t LaunchTerms(Term const& term, std::int64_t count, Buffer<Pair>* partial) {
  std::int64_t const blocks = ResidentBlocks<AddTerms<Term>>(count);
  partial->Reserve(blocks);
  Launch(AddTerms<Term>{term, count, partial->data()}, blocks, sizeof(WaveTotals<Pair>));
  return blocks;
}

struct MarginTerm {
  ScoresView s;
  Loss loss;
  Metric metric;

  [[nodiscard]] SAPWOOD_DEVICE float Unweighted(float p, float y) const {
    constexpr float kGammaFloor = 1e-6F;
    switch (metric.kind) {
      case Metric::kRmse:
        return (y - p) * (y - p);
      case Metric::kMae:
        return fabsf(y - p);
      case Metric::kError:
        return p > 0.5F ? 1 - y : y;
      case Metric::kPoisson:
        p = Max(p, kTiny);
        return lgammaf(y + 1) + p - logf(p) * y;
      case Metric::kGamma:
        p = Max(p, kGammaFloor);
        return y / p + logf(p);
      case Metric::kGammaDeviance:
        p += kGammaFloor;
        y += kGammaFloor;
        return logf(p / y) + y / p - 1;
      case Metric::kTweedie:
      case Metric::kTweedieOrPoisson: {
        float const low = 1 - metric.parameter;
        float const high = 2 - metric.parameter;
        return expf(high * logf(p)) / high - y * expf(low * logf(p)) / low;
      }
      default:
        return -(y == 0 ? 0 : y * logf(Max(p, kTiny))) -
               (y == 1 ? 0 : (1 - y) * logf(Max(1 - p, kTiny)));
    }
  }

  SAPWOOD_DEVICE Pair operator()(std::int64_t i) const {
    float const weight = s.Weight(s.RowOf(i));
    return {Unweighted(Prediction(loss, s.margins[i]), s.labels[i]) * weight, weight};
  }
};

/// p - y log p, and log y! if `whole`. It has its own kernel, to spare the others its registers.
struct CountTerm {
  ScoresView s;
  Loss loss;
  bool whole;

  SAPWOOD_DEVICE Pair operator()(std::int64_t i) const {
    constexpr double kLeastMean = 1e-16;
    double const y = s.labels[i];
    double term = Prediction(loss, s.margins[i]);
    if (whole) term = Max(term, kLeastMean);
    if (y != 0) term -= y * log(term);
    if (whole && y != 0 && y != 1) term += lgamma(y + 1);
    float const weight = s.Weight(s.RowOf(i));
    return {static_cast<float>(term) * weight, weight};
  }
};

struct ClassTerm {
  ScoresView s;
  Metric metric;

  SAPWOOD_DEVICE Pair operator()(std::int64_t row) const {
    Softmax const softmax{s.margins + row * s.outputs, s.outputs, -Infinity()};
    auto const label = static_cast<int>(s.labels[row]);
    float const own = softmax(label);
    float const weight = s.Weight(row);
    if (metric.kind == Metric::kClassLogLoss) return {-logf(Max(kTiny, own)) * weight, weight};
    bool beaten = false;
    for (int k = 0; k < s.outputs; ++k) {
      beaten = beaten || softmax(k) > own || (k < label && softmax(k) == own);
    }
    return {beaten ? weight : 0, weight};
  }
};

/// A thread owns a row. Its key has the row in the high half; the low orders by falling prediction.
struct KeyPredictions {
  static constexpr int kThreads = 256;
  ScoresView s;
  Loss loss;
  int output;
  std::uint64_t* keys;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread();
    if (row >= s.rows) return;
    float const* margins = s.margins + row * s.outputs;
    float const p = loss.IsSoftmax() ? Softmax{margins, s.outputs, -Infinity()}(output)
                                     : Prediction(loss, margins[output]);
    keys[row] = static_cast<std::uint64_t>(row) << 32 | ~OrderedBits(p);
  }
};

/// A thread owns a sorted row: it writes the row's positive and negative weight, and leaves its key
/// with the prediction alone.
struct WeighSorted {
  static constexpr int kThreads = 256;
  ScoresView s;
  Loss loss;
  int output;
  std::uint64_t* keys;
  Pair* out;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const i = GridThread();
    if (i == s.rows) out[i] = {};
    if (i >= s.rows) return;
    auto const row = static_cast<std::int64_t>(keys[i] >> 32);
    keys[i] &= 0xffffffffU;
    float const y = !loss.IsSoftmax()
                        ? s.labels[row * s.outputs + output]
                        : static_cast<float>(s.labels[row] == static_cast<float>(output));
    out[i] = {y * s.Weight(row), (1 - y) * s.Weight(row)};
  }
};

/// The last row of each run of equal predictions adds the run's trapezium.
struct AreaTerm {
  std::uint64_t const* keys;
  Pair const* before;
  std::int64_t rows;

  SAPWOOD_DEVICE Pair operator()(std::int64_t i) const {
    if (i + 1 < rows && keys[i + 1] == keys[i]) return {};
    std::int64_t first = i;
    if (i > 0 && keys[i - 1] == keys[i])
      first = keys[i] == 0 ? 0 : CountAtMost(keys, i, keys[i] - 1);
    Pair const from = before[first];
    Pair const to = before[i + 1];
    return {(to.second - from.second) * (to.first + from.first) / 2, 0};
  }
};

}  // namespace

Pair MetricSums::Total(std::int64_t blocks) {
  total_.Reserve(1);
  SegmentedReduce(partial_.data(), total_.data(), 1, blocks, Pair{}, Plus{}, &scratch_);
  return total_.ToHost()[0];
}

Pair MetricSums::Terms(ScoresView const& scores, Loss loss, Metric metric) {
  if (loss.IsSoftmax())
    return Total(LaunchTerms(ClassTerm{scores, metric}, scores.rows, &partial_));
  std::int64_t const count = scores.rows * scores.outputs;
  bool const whole = metric.kind == Metric::kPoissonInDoubles;
  if (whole || (metric.kind == Metric::kTweedieOrPoisson && metric.parameter == 1))
    return Total(LaunchTerms(CountTerm{scores, loss, whole}, count, &partial_));
  return Total(LaunchTerms(MarginTerm{scores, loss, metric}, count, &partial_));
}

MetricSums::Curve MetricSums::Roc(ScoresView const& scores, Loss loss, int output) {
  std::int64_t const blocks = DivideUp(scores.rows + 1, WeighSorted::kThreads);
  sorter_.Reserve(scores.rows);
  before_.Reserve(scores.rows + 1);
  Launch(KeyPredictions{scores, loss, output, sorter_.Keys()}, blocks);
  sorter_.Sort(scores.rows, 32, false);
  Launch(WeighSorted{scores, loss, output, sorter_.Keys(), before_.data()}, blocks);
  ExclusiveScan(before_.data(), before_.data(), scores.rows + 1, Pair{}, Plus{}, &scratch_);
  std::int64_t const sums =
      LaunchTerms(AreaTerm{sorter_.Keys(), before_.data(), scores.rows}, scores.rows, &partial_);
  Pair all{};
  runtime::Copy(&all, before_.data() + scores.rows, sizeof all);
  double const area = Total(sums).first;
  return {area, all.first, all.second};
}

}  // namespace sapwood
