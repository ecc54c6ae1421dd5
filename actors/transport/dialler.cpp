#include "actors/transport/dialler.hpp"

#include "kernels/error.hpp"

namespace troupe {
namespace {

std::shared_ptr<TlsStream> open_stream(const TlsContext& context, const Address& address,
                                       const Deadline& deadline) {
  auto stream =
      std::make_shared<TlsStream>(context, connect_to(address, deadline), TlsStream::Side::client);
  while (const short events = stream->shake_hands()) {
    if (!deadline.await(stream->socket(), events)) fail("it does not answer");
  }
  return stream;
}

}  // namespace

void Dialler::dial(const Address& address, std::chrono::nanoseconds timeout, const Done& done) {
  attempts_.remove_if([](const std::future<void>& attempt) {
    return attempt.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const Deadline deadline{std::chrono::steady_clock::now() + timeout, cancelled_};
  try {
    attempts_.push_back(std::async(std::launch::async, [=, &context = context_] {
      try {
        done(open_stream(context, address, deadline), "");
      } catch (const std::exception& error) {
        done(nullptr, error.what());
      }
    }));
  } catch (const std::system_error& error) {
    done(nullptr, fmt::format("this process cannot start a thread ({})", error.what()));
  }
}

}  // namespace troupe
