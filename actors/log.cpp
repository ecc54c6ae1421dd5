#include "actors/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "kernels/printable.hpp"

namespace troupe {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("troupe", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%d %H:%M:%S %v");
    made.set_level(spdlog::level::off);
    return made;
  }();
  return instance;
}

}  // namespace

void enable_log() {
  logger().set_level(spdlog::level::info);
}

void log_info(std::string_view text) {
  logger().info(printable(text));
}

}  // namespace troupe
