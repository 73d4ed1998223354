// The way past `private` in XGBoost, for this folder alone.
//
// Access is not checked in the arguments of an explicit instantiation, so `Expose` can be handed a
// pointer to a private member, and defines a friend that returns it.
#pragma once

#define SAPWOOD_EXPOSE(Name, Class, Type, member) \
  struct Name {                                   \
    using Pointer = Type Class::*;                \
    friend Pointer MemberOf(Name);                \
  };                                              \
  template struct Expose<Name, &Class::member>

namespace sapwood::plugin {

template <typename Name, typename Name::Pointer kMember>
struct Expose {
  friend typename Name::Pointer MemberOf(Name /*name*/) { return kMember; }
};

}  // namespace sapwood::plugin
