#pragma once

#include <cstddef>

namespace poold::limits {

inline constexpr std::size_t line = 16U << 20U;
/// One job's args, or its result.
inline constexpr std::size_t value = 4U << 20U;
inline constexpr int nesting = 128;
inline constexpr std::size_t jobs_per_call = 100'000;
inline constexpr std::size_t list_page = 10'000;
/// A key, a serial value, a label or a batch's name.
inline constexpr std::size_t name = 1024;
/// A job's error or progress message. Longer ones are cut.
inline constexpr std::size_t message = 64U << 10U;
inline constexpr int retries = 100'000;
inline constexpr int workers = 1'000'000;

}  // namespace poold::limits
