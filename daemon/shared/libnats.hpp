#pragma once

// libnats's objects, errors and options, in this program's terms.

#include <nats/nats.h>

#include "daemon/runtime/settings.hpp"

namespace poold::jetstream {

template <auto destroy>
struct Destroyer {
  void operator()(auto* object) const { destroy(object); }
};
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroyer<destroy>>;

inline std::string_view text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

/// Throws the library's account of a failure, less the place in its source.
void require(natsStatus status);
std::string without_secrets(std::string text, const Strings& urls);

/// All but the callbacks. The library keeps the address of `credentials_path`.
Owned<natsOptions, natsOptions_Destroy> options_for(const SharedSettings& settings,
                                                    std::string& credentials_path);

/// When the last holder goes, the connections' threads end, so that none is in OpenSSL while the process
/// exits.
std::shared_ptr<void> hold_library();

}  // namespace poold::jetstream
