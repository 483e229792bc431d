// The one place that knows how oneDNN 2 and 3 differ.
#pragma once

#include <dnnl.hpp>

namespace reel::cpu {

inline const dnnl::engine& onednn_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// The descriptor of a primitive that takes its scratch memory from us. `hint` is empty, or the
/// forward descriptor that a backward one needs.
template <class Primitive, class... Hint>
auto describe(const Hint&... hint) {
  return [&hint...](const auto&... arguments) {
    using Descriptor = typename Primitive::primitive_desc;
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    return Descriptor(onednn_engine(), arguments..., hint..., attributes);
#else
    return Descriptor(typename Primitive::desc(arguments...), attributes, onednn_engine(), hint...);
#endif
  };
}

}  // namespace reel::cpu
