// The libxgboost.so that is loaded, seen through the dynamic linker and its C interface.
#pragma once

#include <link.h>

#include <array>
#include <optional>
#include <string>

#include "sapwood/span.h"

namespace sapwood::load {

class Host {
 public:
  /// `handle` is from `dlopen`, and must stay open.
  explicit Host(void* handle);
  /// The first loaded library that offers XGBoost's C interface.
  static std::optional<Host> Find();

  [[nodiscard]] std::string const& Path() const { return path_; }
  /// What its symbols' values are added to.
  [[nodiscard]] std::uintptr_t Base() const { return map_->l_addr; }
  [[nodiscard]] Span<Elf64_Phdr const> Segments() const { return segments_; }

  /// Null unless it exports the name.
  [[nodiscard]] void* Exported(char const* name) const;
  /// The function that the dynamic linker gave it for this name. Null if it imports none.
  [[nodiscard]] void* Imported(char const* name) const;
  [[nodiscard]] bool Holds(void const* address) const;

  /// Major, minor and patch.
  [[nodiscard]] std::array<int, 3> Version() const;
  /// Whether `XGBuildInfo` has a key whose value starts so. Asking starts no GPU.
  [[nodiscard]] bool BuiltWith(std::string const& key, std::string const& value = "true") const;

 private:
  template <typename Function>
  Function* Call(char const* name) const;

  void* handle_;
  link_map* map_{nullptr};
  std::string path_;
  Span<Elf64_Phdr const> segments_;
};

}  // namespace sapwood::load
