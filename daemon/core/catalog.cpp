#include "daemon/core/catalog.hpp"

namespace poold {

Pool& Catalog::pool(std::string_view name) {
  auto found = pools_.find(name);
  if (found == pools_.end()) {
    found = pools_.try_emplace(std::string(name)).first;
    found->second.name = name;
  }
  return found->second;
}

Pool* Catalog::find_pool(std::string_view name) {
  const auto found = pools_.find(name);
  return found == pools_.end() ? nullptr : &found->second;
}

Batch& Catalog::batch(Uid owner, const std::string& name) {
  Batch& batch = batches_[{owner, name}];
  batch.owner = owner;
  batch.name = name;
  return batch;
}

Batch* Catalog::find_batch(Uid owner, const std::string& name) {
  const auto found = batches_.find({owner, name});
  return found == batches_.end() || !found->second.is_used ? nullptr : &found->second;
}

Group& Catalog::group(const GroupKey& key, std::optional<GroupId> id) {
  Group*& known = groups_by_key_[key];
  const bool is_stored = id.has_value();
  if (known != nullptr && !is_stored) return *known;
  if (!id) id = GroupId{raw(last_group_) + 1};
  last_group_ = std::max(last_group_, *id);

  Group& group = groups_[*id];
  known = &group;
  group.id = *id;
  group.key = key;
  group.owner_tally = key.sharing == Sharing::leased ? &nobodys_ : &tally_of(key.owner);
  if (!key.batch.empty()) {
    group.batch = &batch(key.owner, key.batch);
    group.batch->groups.push_back(&group);
  }
  if (is_stored) group.mark_used();
  route(group);
  return group;
}

void Catalog::forget_if_unused(Group& group) {
  if (group.is_used || group.requests > 0) return;
  if (Batch* batch = group.batch) {
    std::erase(batch->groups, &group);
    if (!batch->is_used && batch->groups.empty()) batches_.erase({group.key.owner, group.key.batch});
  }
  groups_by_key_.erase(group.key);
  groups_.erase(GroupId{group.id});
}

void Catalog::set_handlers(const ByName<HandlerRules>& handlers, std::uint32_t generation) {
  ByName<Handler> next;
  for (const auto& [name, rules] : handlers) {
    const auto old = handlers_.find(name);
    const bool stays = old != handlers_.end() && old->second.rules.pool == rules.pool;
    next[name] = {rules, stays ? old->second.since : generation};
  }
  handlers_ = std::move(next);
}

bool Catalog::route_groups() {
  bool changed = false;
  for (auto& [id, group] : groups_) changed |= route(group) && group.tally.unfinished() > 0;
  return changed;
}

bool Catalog::route(Group& group) {
  const auto found = handlers_.find(group.key.handler);
  const Handler* handler = found == handlers_.end() ? nullptr : &found->second;
  const std::string wanted =
      handler != nullptr ? handler->rules.pool.value_or(group.key.pool) : group.key.pool;
  Pool& home = pool(group.key.sharing == Sharing::none ? wanted : group.key.pool);
  const bool runnable =
      handler != nullptr && home.exists && home.name == wanted && home.rules.warm == handler->rules.warm;
  const bool changed = group.pool != &home || group.runnable != runnable;

  const auto share = [&](std::int64_t sign) {
    group.pool_tally().add(group.tally, sign);
    group.owner_pool_tally->add(group.tally, sign);
  };
  if (group.pool != nullptr) share(-1);
  group.handler = handler;
  if (handler != nullptr) group.defaults = handler->rules.policy;
  group.pool = &home;
  group.owner_pool_tally =
      group.key.sharing == Sharing::leased ? &home.leased : &tally_of(group.key.owner, home);
  group.runnable = runnable;
  share(+1);
  return changed;
}

}  // namespace poold
