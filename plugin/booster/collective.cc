#include "plugin/booster/collective.h"

#include <atomic>
#include <string_view>

#include "collective/allreduce.h"
#include "collective/communicator-inl.h"
#include "sapwood/test_setting.h"
#include "xgboost/c_api.h"

namespace sapwood::plugin {
namespace {

namespace collective = xgboost::collective;

std::atomic<std::int64_t> bytes_summed{0};

bool HostHasNccl() {
  static bool const has = [] {
    char const* info = "";
    XGBuildInfo(&info);
    return std::string_view{info}.find("\"USE_NCCL\":true") != std::string_view::npos;
  }();
  return has;
}

class HostPeers : public Peers {
 public:
  HostPeers(xgboost::Context const* ctx, bool on_device) : ctx_{ctx}, on_device_{on_device} {}

  [[nodiscard]] int Rank() const override { return collective::GetRank(); }
  [[nodiscard]] bool SumsOnDevice() const override { return on_device_; }

  void Sum(Span<std::int64_t> values, Memory memory) override {
    bytes_summed += static_cast<std::int64_t>(sizeof(std::int64_t) * values.size());
    Reduce(values, memory == Memory::kDevice ? ctx_->Device() : xgboost::DeviceOrd::CPU(),
           collective::Op::kSum);
  }

  void Max(Span<std::int64_t> values) override {
    Reduce(values, xgboost::DeviceOrd::CPU(), collective::Op::kMax);
  }

 private:
  void Reduce(Span<std::int64_t> values, xgboost::DeviceOrd device, collective::Op op) const {
    collective::SafeColl(collective::Allreduce(
        ctx_, xgboost::linalg::MakeVec(values.data(), values.size(), device), op));
  }

  xgboost::Context const* ctx_;
  bool on_device_;
};

}  // namespace

std::shared_ptr<Peers> MakePeers(xgboost::Context const* ctx, bool shares_cuda) {
  if (Workers() != 0) return std::make_shared<HostPeers>(ctx, shares_cuda && HostHasNccl());
  // Outside a job XGBoost's all-reduce does nothing, so the self-test needs no tracker or NCCL.
  if (TestSetting("_SAPWOOD_LONE_WORKER", 0) != 0) return std::make_shared<HostPeers>(ctx, false);
  return nullptr;
}

int Workers() { return collective::IsDistributed() ? collective::GetWorldSize() : 0; }

std::int64_t BytesSummed() { return bytes_summed; }

}  // namespace sapwood::plugin
