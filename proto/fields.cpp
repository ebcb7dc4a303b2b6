#include "proto/fields.hpp"

#include <algorithm>

#include "common/units.hpp"

namespace poold {

void Fields::allow_only(std::span<const std::string_view> known) const {
  for (const JsonView::Member& member : members_) {
    if (std::ranges::none_of(known, [&](std::string_view name) { return member.is(name); })) {
      const std::string name = member.name.string();
      throw Invalid(cat("unknown parameter ", quote(name), suggestion(name, known)));
    }
  }
}

bool Fields::flag(std::string_view name) const {
  return read(name, [](JsonView value) { return value.boolean(); }).value_or(false);
}

std::optional<std::string> Fields::string(std::string_view name) const {
  return read(name, [](JsonView value) { return value.string(); });
}

std::optional<Duration> Fields::duration(std::string_view name) const {
  return read(name, [](JsonView value) { return parse_duration(value.scalar()); });
}

std::optional<std::int64_t> Fields::integer(std::string_view name, std::int64_t least,
                                            std::int64_t most) const {
  return read(name, [&](JsonView value) { return value.integer(least, most); });
}

}  // namespace poold
