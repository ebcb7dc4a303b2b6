#pragma once

#include <array>
#include <map>

#include "daemon/core/job_id.hpp"

namespace poold {

/// Values by id. Ids are dense, so they are kept in pages. A `Value{}` is false, and stands for none.
template <class Value>
class IdTable {
 public:
  Value* find(JobId id) {
    Page* page = find_page(raw(id) / page_size);
    Value* value = page != nullptr ? &page->values[offset(id)] : nullptr;
    return value != nullptr && *value ? value : nullptr;
  }

  Value& insert(JobId id, Value value) {
    const std::int64_t number = raw(id) / page_size;
    Page* page = find_page(number);
    if (page == nullptr) page = &pages_.try_emplace(pages_.end(), number)->second;
    ++page->used;
    return page->values[offset(id)] = std::move(value);
  }

  void erase(JobId id) {
    const std::int64_t number = raw(id) / page_size;
    Page* page = find_page(number);
    page->values[offset(id)] = {};
    if (--page->used > 0) return;
    recent(number) = {};
    pages_.erase(number);
  }

  /// Calls `visit(id, value)` from `first` upward while it returns true. It must not insert or erase.
  template <class Visit>
  void scan_up(JobId first, Visit visit) {
    for (auto page = pages_.lower_bound(raw(first) / page_size); page != pages_.end(); ++page) {
      for (JobId id{page->first * page_size}; Value & value : page->second.values) {
        if (value && id >= first && !visit(id, value)) return;
        ++id;
      }
    }
  }

  template <class Visit>
  void scan_down(JobId last, Visit visit) {
    for (auto page = pages_.upper_bound(raw(last) / page_size); page != pages_.begin();) {
      --page;
      for (std::int64_t i = page_size; i-- > 0;) {
        const JobId id{page->first * page_size + i};
        Value& value = page->second.values[offset(id)];
        if (value && id <= last && !visit(id, value)) return;
      }
    }
  }

 private:
  static constexpr std::int64_t page_size = 64;
  struct Page {
    std::array<Value, page_size> values{};
    int used = 0;
  };
  struct Recent {
    std::int64_t number = -1;
    Page* page = nullptr;
  };

  static std::size_t offset(JobId id) { return static_cast<std::size_t>(raw(id)) % page_size; }
  Recent& recent(std::int64_t number) { return recent_[static_cast<std::size_t>(number) % recent_.size()]; }

  Page* find_page(std::int64_t number) {
    Recent& cached = recent(number);
    if (cached.number == number) return cached.page;
    const auto found = pages_.find(number);
    if (found == pages_.end()) return nullptr;
    cached = {number, &found->second};
    return cached.page;
  }

  std::map<std::int64_t, Page> pages_;
  std::array<Recent, 64> recent_;
};

}  // namespace poold
