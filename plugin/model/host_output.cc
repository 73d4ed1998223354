#include "plugin/model/host_output.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <vector>

#include "plugin/internals/unfilled.h"
#include "sapwood/huge_page.h"
#include "xgboost/logging.h"

namespace sapwood::plugin {
namespace {

/// Memory and swap, or a container's limit.
double MachineBytes() {
  static double const bytes = [] {
    struct sysinfo info{};
    sysinfo(&info);
    double memory = static_cast<double>(info.totalram) * info.mem_unit;
    if (double limit = 0; std::ifstream{"/sys/fs/cgroup/memory.max"} >> limit) {
      memory = std::min(memory, limit);
    }
    return memory + static_cast<double>(info.totalswap) * info.mem_unit;
  }();
  return bytes;
}

/// They are several times quicker to fault in, and to free. The system may refuse.
void AskForHugePages(void* data, std::size_t bytes) {
  std::size_t const skip = -reinterpret_cast<std::uintptr_t>(data) % kHugePageBytes;
  if (bytes < skip + 2 * kHugePageBytes) return;
  madvise(static_cast<char*>(data) + skip, (bytes - skip) / kHugePageBytes * kHugePageBytes,
          MADV_HUGEPAGE);
}

}  // namespace

Shape LeavesShape(xgboost::DMatrix const& matrix, int trees) {
  return {matrix.Info().num_row_, static_cast<std::size_t>(trees)};
}

Shape ExplanationShape(xgboost::DMatrix const& matrix, xgboost::gbm::GBTreeModel const& model,
                       bool interactions) {
  Shape shape{matrix.Info().num_row_, ShapeOf(model).OutputLength()};
  shape.resize(interactions ? 4 : 3, ShapeOf(model).num_feature + std::size_t{1});
  return shape;
}

void RefuseIfTooLarge(Shape const& shape) {
  double bytes = sizeof(float);
  for (std::size_t const extent : shape) bytes *= static_cast<double>(extent);
  if (bytes <= MachineBytes()) return;
  std::ostringstream dimensions;
  for (std::size_t const& extent : shape)
    dimensions << (&extent == shape.data() ? "" : " x ") << extent;
  LOG(FATAL) << std::fixed << std::setprecision(1) << "The result would be " << dimensions.str()
             << " floats, which is " << bytes / 1e9 << " GB, and this machine has "
             << MachineBytes() / 1e9 << " GB. Pass fewer rows at a time.";
}

HostResult::HostResult(xgboost::HostDeviceVector<float>* out, Shape const& shape) : out_{out} {
  for (std::size_t const extent : shape) size_ *= extent;
}

float* HostResult::Data() {
  if (out_->Size() != size_) out_->Resize(0);  // So that nothing old is copied from the device.
  std::vector<float>& values = out_->HostVector();
  if (values.capacity() < size_) {
    values = {};
    values.reserve(size_);
    AskForHugePages(values.data(), size_ * sizeof(float));
  }
  ResizeUnfilled(&values, size_);
  return values.data();
}

}  // namespace sapwood::plugin
