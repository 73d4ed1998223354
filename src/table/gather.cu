#include "runtime/kernel.cuh"
#include "table/gather.h"

namespace sapwood {
namespace {

struct FromDense {
  DenseRows rows;
  SAPWOOD_DEVICE float operator()(std::int64_t row, int feature) const {
    return ElementAs<float>(rows.values, row, feature * rows.column_stride);
  }
};

struct FromColumns {
  Array const* columns;
  SAPWOOD_DEVICE float operator()(std::int64_t row, int feature) const {
    return IsValid(columns[feature], row) ? ElementAs<float>(columns[feature], row) : NaN();
  }
};

struct FromBins {
  BinsView bins;
  SAPWOOD_DEVICE float operator()(std::int64_t row, int feature) const {
    FeatureLayout const layout = bins.feature_layout[feature];
    int const bin = bins.Bin(row, layout);
    if (bin == kMissingBin) return NaN();
    float const* cuts = bins.cuts + layout.first_bin;
    return layout.categorical_index >= 0 ? cuts[bin] : LowerBound(cuts, bin);
  }
};

/// A thread owns one value of the chunk.
template <typename Source>
struct GatherValues {
  static constexpr int kThreads = 256;
  Gathering to;
  Source source;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() / to.map.columns;
    if (row >= to.rows) return;
    int const feature = to.map.feature_of_column[GridThread() - row * to.map.columns];
    to.out[GridThread()] =
        feature < to.table_columns ? to.clean(source(to.first_row + row, feature), feature) : NaN();
  }
};

/// Eight lanes own a row, which starts out missing.
struct ScatterEntries {
  static constexpr int kThreads = 256;
  static constexpr int kTeam = 8;
  Gathering to;
  SparseRows from;
  std::int64_t first_entry;

  SAPWOOD_DEVICE void operator()() const {
    std::int64_t const row = GridThread() / kTeam;
    if (row >= to.rows) return;
    auto const offset = [&](std::int64_t i) {
      return ElementAs<std::int64_t>(from.row_offsets, to.first_row + i) - first_entry;
    };
    std::int64_t const end = offset(row + 1);
    for (std::int64_t i = offset(row) + ThreadIndex() % kTeam; i < end; i += kTeam) {
      auto const feature = ElementAs<std::int64_t>(from.columns, i);
      if (feature < 0 || feature >= to.table_columns) continue;
      int const column = to.map.column_of_feature[feature];
      if (column < 0) continue;
      to.out[row * to.map.columns + column] = to.clean(ElementAs<float>(from.values, i), feature);
    }
  }
};

template <typename Source>
void GatherFrom(Gathering const& to, Source const& source) {
  using Kernel = GatherValues<Source>;
  Launch(Kernel{to, source}, DivideUp(to.rows * to.map.columns, Kernel::kThreads));
}

}  // namespace

void GatherDense(Gathering const& to, DenseRows const& from) { GatherFrom(to, FromDense{from}); }

void GatherColumns(Gathering const& to, Array const* columns) {
  GatherFrom(to, FromColumns{columns});
}

void GatherBinned(Gathering const& to, BinsView const& from) {
  FromBins source{from};
  source.bins.lookup = from.dense;  // Whole rows are read.
  source.bins.lookup_row_stride = from.row_bytes;
  source.bins.lookup_byte_stride = 1;
  GatherFrom(to, source);
}

void GatherSparse(Gathering const& to, SparseRows const& from, std::int64_t first_entry) {
  constexpr int kNaNByte = 0xff;
  runtime::Fill(to.out, kNaNByte, to.rows * to.map.columns * sizeof(float));
  Launch(ScatterEntries{to, from, first_entry},
         DivideUp(to.rows * ScatterEntries::kTeam, ScatterEntries::kThreads));
}

}  // namespace sapwood
