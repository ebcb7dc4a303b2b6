#include "daemon/runtime/job_options.hpp"

#include <algorithm>
#include <limits>

#include "proto/error.hpp"
#include "proto/limits.hpp"

namespace poold {

Priority read_priority(JsonView value) {
  using Range = std::numeric_limits<Priority>;
  return static_cast<Priority>(value.integer(Range::min(), Range::max()));
}

std::string read_name(JsonView value) {
  std::string name = value.string();
  if (name.empty() || name.size() > limits::name)
    throw Invalid(cat("it must have 1 to ", limits::name, " bytes"));
  return name;
}

JobId read_job_id(JsonView value) {
  if (const std::string text = value.is_string() ? value.string() : ""; text.find(':') != std::string::npos) {
    const std::optional<Home> home = find_home(text.substr(0, text.rfind(':')));
    const std::int64_t number = parse_integer(text.substr(text.rfind(':') + 1)).value_or(0);
    if (home && number >= 1 && number < numbers_per_home) return id_in(*home, number);
    throw Error(ErrorKind::unknown_job, cat("there is no job ", quote(text),
                                            home ? "" : "; this daemon has no shared pool of that name"));
  }
  const std::int64_t number = value.integer();
  if (number < 1 || number >= numbers_per_home) {
    throw Error(ErrorKind::unknown_job, cat("there is no job ", number, "; ids begin at 1"));
  }
  return JobId{number};
}

std::vector<JobId> read_job_ids(JsonView value) {
  const std::vector<JsonView> items = value.items();
  if (items.size() > limits::jobs_per_call) {
    throw Error(ErrorKind::too_large,
                cat("a call may name ", limits::jobs_per_call, " jobs at most; use a batch"));
  }
  std::vector<JobId> ids(items.size());
  std::ranges::transform(items, ids.begin(), read_job_id);
  sort_ids(ids);
  return ids;
}

JobOptions read_job_options(const Fields& fields, WallTime now) {
  JobOptions options;
  PolicyOverrides& policy = options.policy;
  policy.timeout = fields.duration("timeout");
  policy.kill_grace = fields.duration("kill_grace");
  policy.backoff = fields.duration("backoff");
  policy.max_backoff = fields.duration("max_backoff");
  policy.retries = fields.integer("retries", 0, limits::retries);
  policy.priority = fields.read("priority", read_priority);
  policy.on_interrupt = fields.choice<OnInterrupt>("on_interrupt", on_interrupt_names);

  options.due = fields.read("at", [](JsonView value) { return parse_time(value.string()); });
  if (const std::optional<Duration> delay = fields.duration("delay")) {
    if (options.due) throw Invalid("give delay or at, not both");
    options.due = now + *delay;
  }
  options.after = fields.read("after", read_job_ids).value_or(std::vector<JobId>{});
  options.key = fields.read("key", read_name).value_or("");
  options.key_for = fields.duration("key_for").value_or(Duration::zero());
  if (options.key.empty() && fields["key_for"]) throw Invalid("key_for needs a key");
  options.serial = fields.read("serial", read_name).value_or("");
  if (fields["label"].text() != "\"\"") options.label = fields.read("label", read_name).value_or("");
  return options;
}

void write_policy(JsonObject& object, const PolicyOverrides& policy) {
  object.add_given("timeout", policy.timeout)
      .add_given("kill_grace", policy.kill_grace)
      .add_given("retries", policy.retries)
      .add_given("backoff", policy.backoff)
      .add_given("max_backoff", policy.max_backoff)
      .add_given("priority", policy.priority);
  if (policy.on_interrupt) object.add("on_interrupt", on_interrupt_names[raw(*policy.on_interrupt)]);
}

std::string options_json(const JobOptions& options) {
  JsonObject object;
  write_policy(object, options.policy);
  object.add_given("at", options.due).add_given("after", options.after).add_given("key", options.key);
  if (options.key_for > Duration::zero()) object.add("key_for", options.key_for);
  return object.add_given("serial", options.serial).add_given("label", options.label).text();
}

const SpecRef& SpecCache::get(GroupId group, std::string_view options) {
  ByName<SpecRef>& known = specs_[group];
  if (const auto found = known.find(options); found != known.end()) return found->second;
  constexpr std::size_t most = 1000;  // Beyond that they are likely to be each job's own.
  if (known.size() >= most) known.clear();
  const auto members = JsonView(options).members();
  return known[std::string(options)] = std::make_shared<const Spec>(
             Spec{&catalog_.group(group), read_job_options(Fields(members), {})});
}

}  // namespace poold
