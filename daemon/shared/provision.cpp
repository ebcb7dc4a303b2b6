#include "daemon/shared/provision.hpp"

#include "proto/json_writer.hpp"

namespace poold::jetstream {
namespace {

/// Its number is that of the format in records.hpp.
constexpr std::string_view stream_description = "poold, format 1";

constexpr std::int64_t no_such_stream = 10059;
constexpr std::int64_t no_such_consumer = 10014;
constexpr std::int64_t not_a_cluster = 10074;

Error failure_of(const Reply& reply) {
  return {ErrorKind::store_failed, reply.why};
}

Result<Extent> extent_in(const Reply& info, const Names& names) {
  if (!info) return failure_of(info);
  if (info.body["config"]["description"].text() != to_json(stream_description))
    return Error(ErrorKind::store_failed,
                 cat("the stream ", names.stream, " was made by another program, or by a newer poold"));
  const JsonView cluster = info.body["cluster"];
  const JsonView state = info.body["state"];
  if ((cluster["replicas"] && !cluster["leader"]) || !state["first_seq"].is_number() ||
      !state["last_seq"].is_number())
    return Error(ErrorKind::store_failed, "the stream has no leader");
  return Extent{std::max(Sequence{state["first_seq"].integer()}, Sequence::first),
                Sequence{state["last_seq"].integer()}};
}

void make_consumer(Requests& requests, const Names& names, Duration lease, Extent extent,
                   const Then<Extent>& then) {
  const std::string name = cat(names.stream, '.', names.consumer);
  requests.ask("$JS.API.CONSUMER.INFO." + name, "", [=, &requests, &names](const Reply& info) {
    if (!info && info.code != no_such_consumer) return then(failure_of(info));
    // It follows the shortest lease, since a takeover also waits for the holder's own.
    const std::int64_t ack_wait = std::chrono::nanoseconds(lease).count();
    if (parse_integer(info.body["config"]["ack_wait"].text()).value_or(INT64_MAX) <= ack_wait)
      return then(extent);
    JsonObject config;
    config.add("durable_name", names.consumer).add("filter_subject", names.jobs).add("deliver_policy", "all");
    config.add("ack_policy", "explicit").add("ack_wait", ack_wait);
    // Every delayed job is an unacknowledged message, and every free worker may be a waiting request.
    config.add("max_deliver", -1).add("max_ack_pending", -1).add("max_waiting", 1'000'000);
    requests.ask("$JS.API.CONSUMER.DURABLE.CREATE." + name,
                 JsonObject().add("stream_name", names.stream).add("config", config).text(),
                 [=](const Reply& made) { then(made ? Result<Extent>(extent) : failure_of(made)); });
  });
}

void make_stream(Requests& requests, const Names& names, const SharedSettings& settings, int replicas,
                 const Then<Extent>& then) {
  JsonObject config;
  config.add("name", names.stream)
      .add("description", stream_description)
      .add("subjects", Strings{names.jobs, names.log});
  config.add("storage", "file")
      .add("retention", "limits")
      .add("discard", "new")
      .add("num_replicas", replicas);
  config.add("duplicate_window", std::chrono::nanoseconds(std::chrono::seconds{30}).count());
  requests.ask(
      "$JS.API.STREAM.CREATE." + names.stream, config.text(),
      [=, &requests, &names, &settings](const Reply& made) {
        if (made.code == not_a_cluster && !settings.replicas)
          return make_stream(requests, names, settings, 1, then);
        if (!made)
          return then(Error(ErrorKind::store_failed,
                            cat("cannot make a stream with ", counted(replicas, "replica"), ": ", made.why)));
        provision(requests, names, settings, then);
      });
}

}  // namespace

void find_extent(Requests& requests, const Names& names, const Then<Extent>& then) {
  requests.ask("$JS.API.STREAM.INFO." + names.stream, "",
               [&names, then](const Reply& info) { then(extent_in(info, names)); });
}

void provision(Requests& requests, const Names& names, const SharedSettings& settings,
               const Then<Extent>& then) {
  requests.ask("$JS.API.STREAM.INFO." + names.stream, "",
               [&requests, &names, &settings, then](const Reply& info) {
                 if (info.code == no_such_stream)
                   return make_stream(requests, names, settings, settings.replicas.value_or(3), then);
                 Result<Extent> extent = extent_in(info, names);
                 if (extent.error() != nullptr) return then(std::move(extent));
                 make_consumer(requests, names, settings.lease, extent.value(), then);
               });
}

}  // namespace poold::jetstream
