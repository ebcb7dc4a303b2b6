#include "daemon/shared/libnats.hpp"

#include <re2/re2.h>

#include "common/fd.hpp"
#include "common/text.hpp"

namespace poold::jetstream {
namespace {

/// Read at each connect, since the file may be replaced. The library's own reader fails on CRLF.
std::string credential(void* path, std::string_view name, char** error) {
  std::string value;
  const re2::RE2 section(cat("BEGIN [A-Z ]*", name, R"(-+\s+([\w.=-]+))"));
  const std::string& file = *static_cast<std::string*>(path);
  if (!re2::RE2::PartialMatch(read_file(file).value_or(""), section, &value))
    *error = ::strdup(cat("the credentials file ", quote(file), " has no ", name).c_str());
  return value;
}

natsStatus give_jwt(char** jwt, char** error, void* path) {
  const std::string value = credential(path, "JWT", error);
  if (value.empty()) return NATS_ERR;
  *jwt = ::strdup(value.c_str());
  return NATS_OK;
}

natsStatus sign_nonce(char** error, unsigned char** signature, int* length, const char* nonce, void* path) {
  const std::string seed = credential(path, "SEED", error);
  return seed.empty() ? NATS_ERR : nats_Sign(seed.c_str(), nonce, signature, length);
}

}  // namespace

void require(natsStatus status) {
  if (status == NATS_OK) return;
  std::string text(text_or_empty(nats_GetLastError(nullptr)));
  if (const std::size_t place = text.find("): "); text.starts_with('(') && place != std::string::npos)
    text.erase(0, place + 3);
  throw std::runtime_error(text.empty() ? natsStatus_GetText(status) : text);
}

std::string without_secrets(std::string text, const Strings& urls) {
  for (const std::string& url : urls) {
    if (url.find('@') == std::string::npos) continue;
    const std::size_t begin = url.find("//") + 2;
    const std::string secret = url.substr(begin, url.rfind('@') + 1 - begin);
    while (text.find(secret) != std::string::npos) text.erase(text.find(secret), secret.size());
  }
  return printable(trim(text));
}

Owned<natsOptions, natsOptions_Destroy> options_for(const SharedSettings& settings,
                                                    std::string& credentials_path) {
  natsOptions* made = nullptr;
  require(natsOptions_Create(&made));
  Owned<natsOptions, natsOptions_Destroy> owned(made);
  std::vector<const char*> urls;
  for (const std::string& url : settings.urls) urls.push_back(url.c_str());
  require(natsOptions_SetServers(made, urls.data(), static_cast<int>(urls.size())));
  natsOptions_SetName(made, "poold");
  natsOptions_SetMaxReconnect(made, -1);
  natsOptions_SetReconnectWait(made, 250);
  // What it kept through an outage could arrive after the server has forgotten the message's id.
  natsOptions_SetReconnectBufSize(made, 1);
  natsOptions_SetPingInterval(made, 1500);
  natsOptions_SetWriteDeadline(made, 3000);
  if (!settings.credentials.empty())
    require(natsOptions_SetUserCredentialsCallbacks(made, give_jwt, &credentials_path, sign_nonce,
                                                    &credentials_path));
  const bool asks_for_tls =
      std::ranges::any_of(settings.urls, [](const std::string& url) { return url.starts_with("tls:"); });
  if (asks_for_tls || !settings.tls_ca.empty() || !settings.tls_cert.empty())
    require(natsOptions_SetSecure(made, true));
  if (!settings.tls_ca.empty()) require(natsOptions_LoadCATrustedCertificates(made, settings.tls_ca.c_str()));
  if (!settings.tls_cert.empty())
    require(natsOptions_LoadCertificatesChain(made, settings.tls_cert.c_str(), settings.tls_key.c_str()));
  return owned;
}

std::shared_ptr<void> hold_library() {
  static std::weak_ptr<void> current;
  std::shared_ptr<void> hold = current.lock();
  if (current.expired())
    current = hold = {nullptr, [](void*) {
                        nats_CloseAndWait(1000);
                        nats_Open(-1);  // A closed libnats 3.4 frees at exit what OpenSSL 3 then frees again.
                      }};
  return hold;
}

}  // namespace poold::jetstream
