#pragma once

#include <memory>

#include "sapwood/sketch.h"

namespace sapwood {

/// On the scoped device.
std::unique_ptr<Sketch> MakeDeviceSketch(SketchParams const& params);

}  // namespace sapwood
