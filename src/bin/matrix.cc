#include "bin/matrix.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "bin/repack.h"
#include "runtime/context.h"
#include "runtime/transfer.h"
#include "sapwood/error.h"

namespace sapwood {
namespace {

/// A dense histogram adds about this many slots in the time that a sparse one adds an entry.
constexpr std::int64_t kSlotsPerEntry = 12;
/// Splitting reads one byte per row. Up to this width the transpose moves fewer bytes than the rows
/// would; beyond it histograms dwarf the split anyway.
constexpr std::uint32_t kMaxTransposedRowBytes = 64;
constexpr std::int64_t kUploadBytes = std::int64_t{64} << 20;

struct Format {
  bool masked;
  std::uint32_t bins_per_slot;

  [[nodiscard]] std::uint32_t Slots(std::uint32_t bins) const {
    return std::max(1U, DivideUp(bins, bins_per_slot));
  }

  /// Whole pairs of units, so that a block's share of a row is one memory sector.
  [[nodiscard]] std::int64_t RowBytes(std::vector<FeatureLayout> const& features) const {
    std::int64_t slots = 0;
    for (auto const& feature : features) slots += Slots(feature.bins);
    std::int64_t const units = DivideUp(slots, masked ? kMaskedUnitSlots : kUnitBytes);
    return kUnitBytes * (units <= 1 ? 1 : RoundUp(units, 2));
  }
};

Format ChooseFormat(std::vector<FeatureLayout> const& features, bool complete) {
  bool const narrow = std::all_of(features.begin(), features.end(),
                                  [](auto const& feature) { return feature.bins <= kSlotCodes; });
  if (complete && narrow) return {false, kSlotCodes};
  Format const coded{false, kSlotCodes - 1};
  Format const masked{true, kSlotCodes};
  bool const splits_a_feature = std::any_of(features.begin(), features.end(),
                                            [](auto const& f) { return f.bins == kSlotCodes; });
  std::int64_t const saving = coded.RowBytes(features) - masked.RowBytes(features);
  return saving > 0 || (saving == 0 && splits_a_feature) ? masked : coded;
}

using UsePart = std::function<void(PageView const&, std::int64_t first_row)>;

/// Brings a source's pages to the device, a bounded part at a time.
class PageReader {
 public:
  PageReader(std::int64_t features, int threads, UsePart use)
      : features_{features}, threads_{threads}, use_{std::move(use)} {}

  void ReadAll(BinSource const& source) {
    source.for_each_page([&](BinPage const& page) {
      if (page.rows == 0) return;
      std::visit([&](auto const& bins) { Read(bins, page.rows); }, page.bins);
    });
  }

 private:
  void Read(BitPackedBins const& bins, std::int64_t rows) {
    Use({bins.bytes, nullptr, rows, bins.row_stride, bins.bits, bins.null, true,
         bins.row_stride == features_});
  }

  void Read(DenseBins const& bins, std::int64_t rows) {
    std::int64_t const row_bytes = features_ * bins.bytes_per_bin;
    std::int64_t const step = std::max<std::int64_t>(1, kUploadBytes / row_bytes);
    for (std::int64_t row = 0; row < rows; row += step) {
      std::int64_t const count = std::min(step, rows - row);
      Stage(static_cast<std::uint8_t const*>(bins.bins) + row * row_bytes, count * row_bytes);
      Use({bytes_.data(), nullptr, count, features_, 8 * bins.bytes_per_bin, ~0U, false, true});
    }
  }

  void Read(SparseBins const& bins, std::int64_t rows) {
    std::size_t const* const end = bins.row_offsets + rows;
    for (std::size_t const* row = bins.row_offsets; row != end;) {
      std::size_t const* next = std::upper_bound(row + 1, end, *row + kUploadBytes / 4);
      Stage(bins.bins + *row, (*next - *row) * sizeof(std::uint32_t));
      offsets_.Reserve(next - row + 1);
      runtime::Upload(offsets_.data(), row, (next - row + 1) * sizeof(std::size_t), threads_);
      Use({bytes_.data(), offsets_.data(), next - row, 0, 32, ~0U, false, false});
      row = next;
    }
  }

  void Stage(void const* data, std::size_t bytes) {
    bytes_.Reserve(bytes);
    runtime::Upload(bytes_.data(), data, bytes, threads_);
  }

  void Use(PageView const& part) {
    use_(part, next_row_);
    next_row_ += part.rows;
    runtime::Wait();  // The part's memory is about to be reused.
  }

  std::int64_t features_;
  int threads_;
  UsePart use_;
  std::int64_t next_row_{0};
  Buffer<std::uint8_t> bytes_;
  Buffer<std::int64_t> offsets_;
};

}  // namespace

PackedMatrix::PackedMatrix(BinSource const& source, int threads)
    : device_{runtime::ScopedDevice()},
      cuts_{source.cuts},
      entries_count_{source.entries},
      cut_values_{cuts_.values} {
  if (source.rows > std::numeric_limits<std::int32_t>::max()) {
    throw Unsupported{"the matrix has more than 2^31 rows"};
  }
  std::vector<FeatureLayout> features(cuts_.categorical.size());
  int categorical = 0;
  for (std::size_t f = 0; f < features.size(); ++f) {
    features[f] = {cuts_.offsets[f], cuts_.offsets[f + 1] - cuts_.offsets[f], 0,
                   cuts_.categorical[f] != 0 ? categorical++ : -1};
  }
  view_.rows = source.rows;
  view_.features = static_cast<std::int32_t>(features.size());
  view_.total_bins = cuts_.offsets.back();
  view_.cuts = cut_values_.data();

  Format const format = ChooseFormat(features, source.entries == source.rows * view_.features);
  std::uint32_t slots = 0;
  for (auto& feature : features) {
    feature.first_slot = slots;
    slots += format.Slots(feature.bins);
  }
  feature_layout_ = Buffer<FeatureLayout>{features};
  view_.feature_layout = feature_layout_.data();

  std::int64_t const row_bytes = format.RowBytes(features);
  std::int64_t const rows = std::max<std::int64_t>(1, source.rows);
  if (row_bytes <= 2 * kUnitBytes + kSlotsPerEntry * source.entries / rows) {
    view_.masked = format.masked;
    view_.bins_per_slot = format.bins_per_slot;
    view_.row_bytes = static_cast<std::uint32_t>(row_bytes);
    one_slot_each_ = slots == features.size();
    PackDense(source, features, threads);
    if (row_bytes <= kMaxTransposedRowBytes) {
      AddTranspose(format.masked ? DivideUp(slots, kMaskedUnitSlots) * kUnitBytes : slots);
    }
  } else {
    PackSparse(source, threads);
  }
  runtime::Wait();
}

void PackedMatrix::PackDense(BinSource const& source, std::vector<FeatureLayout> const& features,
                             int threads) {
  std::vector<SlotLayout> slots(view_.row_bytes);
  for (std::uint32_t f = 0; f < features.size(); ++f) {
    std::uint32_t slot = features[f].first_slot;
    for (std::uint32_t first = 0; first < features[f].bins; first += view_.bins_per_slot) {
      slots[ByteOfSlot(slot++, view_.masked)] = {
          features[f].first_bin + first, std::min(view_.bins_per_slot, features[f].bins - first), f,
          first};
    }
  }
  slot_layout_ = Buffer<SlotLayout>{slots};
  dense_ = Buffer<std::uint8_t>(std::max<std::int64_t>(1, view_.rows) * view_.row_bytes);
  view_.slot_layout = slot_layout_.data();
  view_.dense = view_.lookup = dense_.data();
  view_.lookup_row_stride = view_.row_bytes;
  view_.lookup_byte_stride = 1;

  Buffer<BinPlace> places;
  PageReader{view_.features, threads,
             [&](PageView const& part, std::int64_t first_row) {
               std::uint8_t* out = dense_.data() + first_row * view_.row_bytes;
               if (part.by_feature) {
                 GatherSlots(part, view_, out);
                 return;
               }
               if (places.size() == 0) places = PlaceBins(view_);
               ScatterSlots(part, view_, places.data(), out);
             }}
      .ReadAll(source);
}

void PackedMatrix::AddTranspose(std::uint32_t used_bytes) {
  std::int64_t const stride = RoundUp(view_.rows, 128);
  try {
    transpose_ = Buffer<std::uint8_t>(stride * used_bytes);
  } catch (OutOfMemory const&) {
    return;  // It only saves time.
  }
  Transpose(view_, used_bytes, stride, transpose_.data());
  view_.lookup = transpose_.data();
  view_.lookup_row_stride = 1;
  view_.lookup_byte_stride = stride;
}

void PackedMatrix::PackSparse(BinSource const& source, int threads) {
  row_offsets_ = Buffer<std::int64_t>(view_.rows + 1);
  entries_ = Buffer<std::uint32_t>(source.entries);
  row_offsets_.Zero();
  PageReader{view_.features, threads,
             [&](PageView const& part, std::int64_t first_row) {
               std::int64_t const end = CountEntries(part, row_offsets_.data() + first_row);
               entries_.Grow(end);
               CopyEntries(part, view_, row_offsets_.data() + first_row, entries_.data());
             }}
      .ReadAll(source);
  view_.row_offsets = row_offsets_.data();
  view_.entries = entries_.data();
}

}  // namespace sapwood
