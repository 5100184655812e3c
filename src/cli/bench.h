#pragma once

#include <optional>
#include <string>

#include "boxwright/detector.h"

namespace boxwright::cli {

struct BenchArguments {
  std::string model;
  int threads = 0;
  std::optional<ImageSize> imgsz;
  std::optional<size_t> runs;
  bool profile = false;
};

void bench(const BenchArguments& arguments);

}  // namespace boxwright::cli
