#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "common/text.hpp"
#include "common/time.hpp"
#include "proto/json_view.hpp"

namespace poold {

using Members = std::span<const JsonView::Member>;

/// Reads the members of an object, naming the one at fault in any error. A null counts as absent.
class Fields {
 public:
  Fields() = default;
  explicit Fields(Members members) : members_(members) {}

  JsonView operator[](std::string_view name) const {
    for (std::size_t i = members_.size(); i-- > 0;) {
      if (members_[i].is(name)) return members_[i].value;
    }
    return {};
  }

  [[nodiscard]] Members members() const { return members_; }

  /// Throws Invalid for any other member.
  void allow_only(std::span<const std::string_view> known) const;
  void allow_only(std::initializer_list<std::string_view> known) const {
    allow_only(std::span(known.begin(), known.size()));
  }

  template <class Convert>
  auto require(std::string_view name, Convert convert) const {
    try {
      return convert((*this)[name]);
    } catch (const Invalid& problem) {
      throw Invalid(cat(name, ": ", problem.what()));
    }
  }

  template <class Convert>
  auto read(std::string_view name, Convert convert) const -> std::optional<decltype(convert(JsonView{}))> {
    if (!(*this)[name]) return std::nullopt;
    return require(name, convert);
  }

  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> string(std::string_view name) const;
  [[nodiscard]] std::optional<Duration> duration(std::string_view name) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view name, std::int64_t least,
                                                    std::int64_t most) const;

  /// The enumerator whose name, in `names`, is the member's value.
  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(std::string_view name,
                                           std::span<const std::string_view> names) const {
    return read(name, [&](JsonView value) { return static_cast<Enum>(choose(value.string(), names)); });
  }

 private:
  Members members_;
};

}  // namespace poold
