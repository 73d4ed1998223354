#pragma once

#include <cstdint>
#include <memory>

#include "sapwood/model.h"

namespace sapwood {

std::unique_ptr<Model> MakeDeviceModel(int device, std::int64_t features, int outputs);

}  // namespace sapwood
