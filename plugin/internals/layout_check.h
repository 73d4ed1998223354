// The plugin is compiled against one release's headers, and runs in any of the same minor version,
// built by any compiler. This checks that the classes are alike.
#pragma once

namespace sapwood::plugin {

/// Null, or the name of a class that differs. It changes nothing in the host, and starts no GPU.
char const* FindMismatch();

}  // namespace sapwood::plugin
