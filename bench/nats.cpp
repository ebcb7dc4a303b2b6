// bench-nats URL JOBS REPLICAS IN_FLIGHT BATCH: a work queue on libnats alone. It prints the seconds that it
// took.

#include <nats/nats.h>

#include <chrono>
#include <future>
#include <iostream>
#include <string>
#include <vector>

namespace {

void require(natsStatus status) {
  if (status != NATS_OK) throw std::runtime_error(natsStatus_GetText(status));
}

struct Client {
  Client(const std::string& url, int in_flight) {
    require(natsConnection_ConnectTo(&connection, url.c_str()));
    jsOptions options;
    jsOptions_Init(&options);
    options.PublishAsync.MaxPending = in_flight;
    options.PublishAsync.StallWait = 10'000;
    require(natsConnection_JetStream(&stream, connection, &options));
  }

  natsConnection* connection = nullptr;
  jsCtx* stream = nullptr;
};

void consume(natsSubscription* subscription, int jobs, int batch) {
  while (jobs > 0) {
    natsMsgList list{};
    require(natsSubscription_Fetch(&list, subscription, batch, 10'000, nullptr));
    for (int i = 0; i < list.Count; ++i)
      require(--jobs > 0 ? natsMsg_Ack(list.Msgs[i], nullptr)
                         : natsMsg_AckSync(list.Msgs[i], nullptr, nullptr));
    natsMsgList_Destroy(&list);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const int jobs = std::stoi(arguments.at(1));
  const Client producer(arguments.at(0), std::stoi(arguments.at(3)));
  const Client consumer(arguments.at(0), 1);

  jsStreamConfig config;
  jsStreamConfig_Init(&config);
  config.Name = "bare";
  config.Storage = js_FileStorage;
  config.Replicas = std::stoi(arguments.at(2));
  require(js_AddStream(nullptr, producer.stream, &config, nullptr, nullptr));
  jsSubOptions options;
  jsSubOptions_Init(&options);
  options.Config.MaxAckPending = -1;
  natsSubscription* subscription = nullptr;
  require(js_PullSubscribe(&subscription, consumer.stream, "bare", "workers", nullptr, &options, nullptr));

  const auto start = std::chrono::steady_clock::now();
  auto consumed = std::async(std::launch::async, consume, subscription, jobs, std::stoi(arguments.at(4)));
  const std::string payload(100, 'x');
  for (int i = 0; i < jobs; ++i)
    require(
        js_PublishAsync(producer.stream, "bare", payload.data(), static_cast<int>(payload.size()), nullptr));
  require(js_PublishAsyncComplete(producer.stream, nullptr));
  consumed.get();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "bench-nats: " << failure.what() << '\n';
  return 1;
}
