#include "daemon/http/web.hpp"

#include <arpa/inet.h>

#include "daemon/http/assets.hpp"
#include "daemon/http/listener.hpp"
#include "daemon/http/metrics.hpp"
#include "daemon/http/passes.hpp"
#include "daemon/runtime/engine.hpp"
#include "proto/json_writer.hpp"

namespace poold {
namespace {

using httplib::Request;
using httplib::Response;

constexpr std::string_view api_prefix = "/api/";
/// All that the dashboard needs, and nothing that runs a new command, writes a file or stops the daemon.
constexpr auto api_methods =
    std::to_array<std::string_view>({"status", "stats", "list", "get", "logs", "batches", "schedules",
                                     "handlers", "cancel", "retry", "pause", "resume", "resize"});

/// An answer in plain text.
struct Plain {
  int status = 200;
  std::string text;
};

void respond(Response& response, const Plain& answer) {
  response.status = answer.status;
  response.set_content(answer.text + '\n', "text/plain; charset=utf-8");
}

/// Whether another site could have had the browser send this, as by pointing its own name at this address.
bool is_foreign(const Request& request, const std::string& own_name) {
  const std::string authority = request.get_header_value("Host");
  if (request.has_header("Origin") && request.get_header_value("Origin") != "http://" + authority)
    return true;
  const std::string host = authority.starts_with('[') ? authority.substr(1, authority.find(']') - 1)
                                                      : authority.substr(0, authority.find(':'));
  in6_addr number{};
  return ::strcasecmp(host.c_str(), "localhost") != 0 && ::strcasecmp(host.c_str(), own_name.c_str()) != 0 &&
         ::inet_pton(authority.starts_with('[') ? AF_INET6 : AF_INET, host.c_str(), &number) != 1;
}

Plain readiness_of(Engine& engine) {
  if (engine.shutdown.has_begun()) return {503, "the daemon is stopping"};
  return engine.disk.failure() ? Plain{503, "the store cannot be written"} : Plain{200, "ready"};
}

}  // namespace

/// Its handlers run on the listeners' threads.
class Web::Site : Pinned {
 public:
  Site(Engine& engine, Adopt adopt) : engine_(engine), adopt_(std::move(adopt)) {}

  ~Site() {
    {
      const std::scoped_lock lock(mutex_);
      is_closing_ = true;
    }
    answered_.notify_all();
    configured.reset();
    on_demand.reset();
  }

  void open(std::optional<HttpListener>& listener, const HttpAddress& address) {
    // A listener that nobody configured tells the machine's other users nothing.
    const bool is_monitored = &listener == &configured;
    listener.emplace(
        address,
        [this, is_monitored, name = address.host](const Request& request, Response& response) {
          const std::optional<Plain> answer = screen(request, is_monitored, name);
          for (const auto& [header, value] : protections) response.set_header(header, value);
          if (answer) respond(response, *answer);
          return !answer;
        },
        [this](const Request& request, Response& response) { serve_dashboard(request, response); });
  }

  Passes passes;
  std::optional<HttpListener> configured;
  std::optional<HttpListener> on_demand;

 private:
  static constexpr auto protections = std::to_array<std::pair<const char*, const char*>>({
      {"Content-Security-Policy",
       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
       "base-uri 'none'; "
       "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
      {"X-Content-Type-Options", "nosniff"},
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"Referrer-Policy", "same-origin"},
      {"Cache-Control", "no-store"},
  });

  /// Answers all but the requests that the dashboard may serve.
  std::optional<Plain> screen(const Request& request, bool is_monitored, const std::string& own_name) {
    const bool is_call = request.path.starts_with(api_prefix);
    if (is_call ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
      return Plain{405, is_call ? "use POST" : "use GET"};
    if (is_monitored && request.path == "/healthz") return on_loop([] { return Plain{200, "ok"}; });
    if (is_monitored && request.path == "/readyz") return on_loop([this] { return readiness_of(engine_); });
    if (is_monitored && request.path == "/metrics")
      return on_loop([this] { return Plain{200, std::string(trim(render_metrics(engine_)))}; });
    if (is_foreign(request, own_name))
      return Plain{403,
                   "the dashboard answers only to its own address; use the link from 'poolctl dashboard'"};
    if (is_call && !holder_of(request))
      return Plain{401, "this needs the token in the link that 'poolctl dashboard' prints"};
    if (request.has_header("Content-Encoding")) return Plain{415, "send the body as it is"};
    return std::nullopt;
  }

  std::optional<Peer> holder_of(const Request& request) const {
    constexpr std::string_view scheme = "Bearer ";
    const std::string header = request.get_header_value("Authorization");
    return header.starts_with(scheme) ? passes.holder_of(header.substr(scheme.size())) : std::nullopt;
  }

  void serve_dashboard(const Request& request, Response& response) {
    if (request.path.starts_with(api_prefix)) return call(request, response);
    const auto asset =
        std::ranges::find(assets, request.path == "/" ? "index.html" : request.path.substr(1), &Asset::name);
    if (asset == assets.end()) return respond(response, {404, "there is no such page"});
    response.set_content(asset->content.data(), asset->content.size(), std::string(asset->type));
  }

  /// Over a connection like any other, so that the same methods and access rules apply.
  void call(const Request& request, Response& response) {
    const std::string method = request.path.substr(api_prefix.size());
    const std::optional<Peer> peer = holder_of(request);
    if (!peer || std::ranges::find(api_methods, method) == api_methods.end())
      return respond(response, {403, "the dashboard does not offer that method; use the socket"});
    JsonObject message;
    try {
      const std::string params = JsonView::checked(request.body);
      if (JsonView(params)["follow"] || JsonView(params)["wait"])
        throw Invalid("a call over HTTP cannot wait");
      message.add("jsonrpc", "2.0").add("id", 1).add("method", method).add("params", JsonView(params));
    } catch (const Invalid& problem) {
      return respond(response, {400, problem.what()});
    }

    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return respond(response, {503, errno_text()});
    const Fd near(ends[0]);
    const Plain adoption = on_loop([this, far = std::make_shared<Fd>(ends[1]), peer] {
      set_nonblocking(*far);
      adopt_(std::move(*far), *peer);
      return Plain{};
    });
    if (adoption.status != 200) return respond(response, adoption);
    const bool is_sent = write_all(near.get(), message.text() + '\n') && ::shutdown(near.get(), SHUT_WR) == 0;
    const std::string reply = is_sent ? read_all(near.get()).value_or("") : "";
    if (!reply.ends_with('\n')) return respond(response, {503, "the daemon has stopped"});
    response.set_content(reply, "application/json");
  }

  Plain on_loop(std::function<Plain()> task) {
    constexpr Duration patience = std::chrono::seconds{2};
    const auto answer = std::make_shared<std::optional<Plain>>();
    engine_.loop.post([this, answer, task = std::move(task)] {
      Plain made;
      try {
        made = task();
      } catch (const std::runtime_error& failure) {
        made = {503, failure.what()};
      }
      const std::scoped_lock lock(mutex_);
      *answer = std::move(made);
      answered_.notify_all();
    });
    std::unique_lock lock(mutex_);
    answered_.wait_for(lock, patience, [&] { return *answer || is_closing_; });
    return answer->value_or(Plain{503, "the event loop does not answer"});
  }

  Engine& engine_;
  Adopt adopt_;
  std::mutex mutex_;
  std::condition_variable answered_;
  bool is_closing_ = false;
};

Web::Web(Engine& engine, Adopt adopt) : site_(std::make_unique<Site>(engine, std::move(adopt))) {}

Web::~Web() = default;

void Web::listen(const HttpAddress& address) {
  site_->open(site_->configured, address);
  log::info("serving HTTP on ", site_->configured->address().text());
}

void Web::stop_accepting() {
  if (site_->configured) site_->configured->stop_accepting();
  if (site_->on_demand) site_->on_demand->stop_accepting();
}

std::string Web::dashboard_link(const Peer& peer, const Caller& caller, bool renew) {
  if (!site_->configured && !site_->on_demand) {
    caller.require_admin("open the dashboard's listener, which the config's http does for everyone");
    site_->open(site_->on_demand, {"127.0.0.1", 0});
  }
  HttpAddress address = (site_->configured ? site_->configured : site_->on_demand)->address();
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  // A browser sends what follows '#' to no server, and puts it in no Referer.
  return cat("http://", address.text(), "/#token=", site_->passes.issue(peer, renew));
}

}  // namespace poold
